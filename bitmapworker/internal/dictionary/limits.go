package dictionary

import "github.com/ClickHouse/ch-go"

const minPendingRows = 100

// getMaxPendingRows returns the maximum number of rows of new clients that a scan buffers.
func (d *Dictionary) getMaxPendingRows() int64 { return max(d.maxBytes/512, minPendingRows) }

// getMaxPendingIDBytes returns the maximum total length of the ids in those rows. Assigning numbers copies them up to four times.
func (d *Dictionary) getMaxPendingIDBytes() int64 {
	return max(d.maxBytes/16, minPendingRows*MaxIDBytes)
}

// getBlockSizeSetting limits a block of text ids to 1/64 of maxBytes if they have [MaxIDBytes] each, and to at least
// 1,024 rows. The margin is for longer ids, whose length is known only once their block has arrived.
func (d *Dictionary) getBlockSizeSetting() ch.Setting {
	const minRows, defaultRows = 1024, 65409
	return ch.SettingInt("max_block_size", int(min(max(d.maxBytes/(64*MaxIDBytes), minRows), defaultRows)))
}
