package infermeter

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
)

// children is a hash table of a vector's series, by their label values. Readers take no lock and write nothing, so
// they do not slow each other. Writers hold the vector's lock.
type children struct {
	seed    maphash.Seed
	buckets atomic.Pointer[[]link] // a power of two of them
	count   int
}

type link struct {
	atomic.Pointer[child]
}

// A child never changes but for its link, which stays when it is taken out. So a reader on it can go on.
type child struct {
	next   link
	hash   uint64
	values []string
	series series
}

func (c *children) start() {
	c.seed = maphash.MakeSeed()
	buckets := make([]link, 8)
	c.buckets.Store(&buckets)
}

func (c *children) hash(values []string) (hash uint64) {
	for _, value := range values {
		hash = hash*0x9e3779b97f4a7c15 + maphash.String(c.seed, value)
	}
	return hash
}

func bucketOf(buckets []link, hash uint64) *link {
	return &buckets[hash&uint64(len(buckets)-1)]
}

func (c *child) has(values []string) bool {
	for i, value := range values {
		if c.values[i] != value {
			return false
		}
	}
	return true
}

// isLive is false once its series has been removed other than through the vector.
func (c *child) isLive() bool {
	return c.series.segment.IsLive(c.series.ref)
}

// find returns the child with those values and the link that leads to it, or else nil.
func (c *children) find(values []string) (*child, *link) {
	hash := c.hash(values)
	from := bucketOf(*c.buckets.Load(), hash)
	found := from.Load()
	for found != nil && (found.hash != hash || !found.has(values)) {
		from = &found.next
		found = from.Load()
	}
	return found, from
}

func push(buckets []link, added *child) {
	bucket := bucketOf(buckets, added.hash)
	added.next.Store(bucket.Load())
	bucket.Store(added)
}

// add copies the values, which may be parts of a large buffer. They must be new.
func (c *children) add(values []string, s series) {
	added := &child{hash: c.hash(values), values: make([]string, len(values)), series: s}
	for i, value := range values {
		added.values[i] = strings.Clone(value)
	}
	if c.count >= len(*c.buckets.Load()) {
		c.makeRoom()
	}
	c.count++
	push(*c.buckets.Load(), added)
}

// makeRoom first lets go of those that have removed themselves. To grow, it copies the children, since readers may
// still be following the old links.
func (c *children) makeRoom() {
	c.removeWhere(func(each *child) bool { return !each.isLive() })
	old := *c.buckets.Load()
	if c.count <= len(old)/2 {
		return
	}
	buckets := make([]link, 2*len(old))
	for i := range old {
		for each := old[i].Load(); each != nil; each = each.next.Load() {
			push(buckets, &child{hash: each.hash, values: each.values, series: each.series})
		}
	}
	c.buckets.Store(&buckets)
}

// remove reports whether the series was still live.
func (c *children) remove(removed *child, from *link) bool {
	wasLive := removed.isLive()
	from.Store(removed.next.Load())
	c.count--
	removed.series.segment.Remove(removed.series.ref)
	return wasLive
}

// removeWhere returns how many live series it removed.
func (c *children) removeWhere(matches func(*child) bool) (count int) {
	buckets := *c.buckets.Load()
	for i := range buckets {
		from := &buckets[i]
		for each := from.Load(); each != nil; each = from.Load() {
			if !matches(each) {
				from = &each.next
			} else if c.remove(each, from) {
				count++
			}
		}
	}
	return count
}
