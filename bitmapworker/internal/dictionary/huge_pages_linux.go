package dictionary

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// adviseHugePages requests huge pages for slots, to reduce TLB misses. A failure is ignored.
func adviseHugePages(slots []slot) {
	memory := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(slots))), uintptr(len(slots))*unsafe.Sizeof(slot{}))
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE)
}
