package dictionary

import "github.com/muster-engine/muster/bitmapworker/failure"

// MaxIDBytes is the maximum length of a client id that has no number yet. It fits any e-mail address.
// An id that an earlier release has numbered keeps its number, whatever its length.
const MaxIDBytes = 256

// CheckIDLength returns a permanent error if an id of byteCount bytes exceeds [MaxIDBytes]. The error does not quote the id.
func CheckIDLength(byteCount int) error {
	if byteCount > MaxIDBytes {
		return failure.NewPermanentError("a client id is %d bytes long, and the limit is %d bytes", byteCount, MaxIDBytes)
	}
	return nil
}
