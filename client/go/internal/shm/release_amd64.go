//go:build gc

package shm

// The stores of sync/atomic are full barriers here, which cost more than all the rest of a record. A plain store
// is a release on x86, and this compiler keeps stores in their order.

func release64(word *uint64, value uint64) {
	*word = value
}

func release32(word *uint32, value uint32) {
	*word = value
}
