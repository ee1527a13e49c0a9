package main

import (
	"math"
	"slices"
	"time"
)

type report struct {
	RecordsPerSecond float64 `json:"records_per_second"`
	P50Ms            float64 `json:"p50_ms"`
	P99Ms            float64 `json:"p99_ms"`
	P999Ms           float64 `json:"p999_ms"`
}

// summarize gives exact percentiles, by nearest rank.
func summarize(latencies []time.Duration, elapsed time.Duration) report {
	slices.Sort(latencies)
	count := float64(len(latencies))
	percentileMs := func(share float64) float64 {
		return latencies[int(math.Ceil(share*count))-1].Seconds() * 1000
	}
	return report{count / elapsed.Seconds(), percentileMs(0.5), percentileMs(0.99), percentileMs(0.999)}
}
