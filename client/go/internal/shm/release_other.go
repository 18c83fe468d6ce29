//go:build !amd64 || !gc

package shm

import "sync/atomic"

func release64(word *uint64, value uint64) {
	atomic.StoreUint64(word, value)
}

func release32(word *uint32, value uint32) {
	atomic.StoreUint32(word, value)
}
