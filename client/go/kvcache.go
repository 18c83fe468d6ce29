package infermeter

import (
	"time"

	"infermeter/internal/shm"
)

// A KVCacheIndex is the pack for a router that tracks which pods hold which blocks, under llm-d's names.
type KVCacheIndex struct {
	segment       *shm.Segment
	admissions    Counter
	evictions     Counter
	lookups       Counter
	keys          Counter
	hits          Counter
	maxPodHits    Counter
	lookupLatency Histogram
}

// A Tokenizer is that pack's part for one tokenizer.
type Tokenizer struct {
	segment         *shm.Segment
	renderLatency   Histogram
	tokenizeLatency Histogram
	tokens          Counter
}

// admits reports whether to record a pack's event. One that makes no sense is counted as invalid instead.
func admits(s *shm.Segment, makesSense bool) bool {
	if !makesSense && s.Active() {
		s.Count(shm.InvalidValue, 1)
	}
	return makesSense
}

// NewKVCacheIndex registers the pack.
func (m *Meter) NewKVCacheIndex() KVCacheIndex {
	counter := func(name, help string) Counter {
		return m.NewCounter(CounterOpts{Name: name, Help: help})
	}
	return KVCacheIndex{
		segment:    m.shared(),
		admissions: counter("kvcache_index_admissions_total", "Block keys added to the index."),
		evictions:  counter("kvcache_index_evictions_total", "Block keys removed from the index."),
		lookups:    counter("kvcache_index_lookup_requests_total", "Lookups in the index."),
		keys:       counter("kvcache_index_lookup_keys_total", "Keys that lookups asked for."),
		hits:       counter("kvcache_index_lookup_hits_total", "Keys that lookups found."),
		maxPodHits: counter("kvcache_index_max_pod_hit_count_total", "Keys found on each lookup's best pod."),
		lookupLatency: m.NewHistogram(HistogramOpts{
			Name: "kvcache_index_lookup_latency_seconds",
			Help: "Time for one lookup.",
		}),
	}
}

// Admit counts keys that were added to the index.
func (i KVCacheIndex) Admit(keys int) {
	if admits(i.segment, isCount(keys)) {
		i.admissions.Add(float64(keys))
	}
}

// Evict counts keys that were removed from it.
func (i KVCacheIndex) Evict(keys int) {
	if admits(i.segment, isCount(keys)) {
		i.evictions.Add(float64(keys))
	}
}

// Lookup records one lookup of some keys, of which some pod held hits, and the best pod maxPodHits.
func (i KVCacheIndex) Lookup(keys, hits, maxPodHits int, elapsed time.Duration) {
	if !admits(i.segment, 0 <= maxPodHits && maxPodHits <= hits && hits <= keys && isCount(keys)) {
		return
	}
	i.lookups.Inc()
	i.keys.Add(float64(keys))
	i.hits.Add(float64(hits))
	i.maxPodHits.Add(float64(maxPodHits))
	i.lookupLatency.observeDuration(elapsed)
}

// NewTokenizer registers a tokenizer.
func (m *Meter) NewTokenizer(name string) Tokenizer {
	labels := Labels{"tokenizer": name}
	return Tokenizer{
		segment: m.shared(),
		renderLatency: m.NewHistogram(HistogramOpts{
			Name:        "kvcache_tokenization_render_chat_template_latency_seconds",
			Help:        "Time to render a chat template.",
			ConstLabels: labels,
		}),
		tokenizeLatency: m.NewHistogram(HistogramOpts{
			Name:        "kvcache_tokenization_tokenization_latency_seconds",
			Help:        "Time to tokenize a prompt.",
			ConstLabels: labels,
		}),
		tokens: m.NewCounter(CounterOpts{
			Name:        "kvcache_tokenization_tokenized_tokens_total",
			Help:        "Tokens that prompts gave.",
			ConstLabels: labels,
		}),
	}
}

// Render records that a chat template was rendered.
func (t Tokenizer) Render(elapsed time.Duration) {
	t.renderLatency.observeDuration(elapsed)
}

// Tokenize records that a prompt gave that many tokens.
func (t Tokenizer) Tokenize(tokens int, elapsed time.Duration) {
	if admits(t.segment, isCount(tokens)) {
		t.tokens.Add(float64(tokens))
		t.tokenizeLatency.observeDuration(elapsed)
	}
}
