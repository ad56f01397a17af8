package list

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/binary"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// Digest is the first 16 bytes of a contact's hash.
type Digest = [16]byte

// ComputeDigest hashes one spelling of a contact.
func ComputeDigest(form plan.Form, spelling string) Digest {
	var buffer [64]byte
	text := append(buffer[:0], spelling...)
	switch form {
	case plan.AsMD5:
		return md5.Sum(text)
	case plan.AsSHA512:
		sum := sha512.Sum512(text)
		return Digest(sum[:])
	}
	sum := sha256.Sum256(text)
	return Digest(sum[:])
}

// partitionCount is the number of chunks in a HashSet, one for each value of a digest's first byte.
const partitionCount = 256

// splitDigest returns the 72 bits by which digests are compared. Matching 1 million entries against 30 million
// contacts has a false positive with probability 1 in 150 million.
func splitDigest(digest *Digest) (partition byte, word uint64) {
	return digest[0], binary.LittleEndian.Uint64(digest[1:])
}
