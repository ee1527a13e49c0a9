// Command franz-go puts the benchmark's producer workloads on a broker through a client that is not firn's own, and
// prints what it measured as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"
)

// How long a broker that has fallen behind gets to acknowledge what is outstanding.
const patience = 60 * time.Second

type workload struct {
	bootstrap   string
	topic       string
	partitions  int
	connections int
	recordBytes int
	rate        int
	oneAtATime  bool
	warmUp      time.Duration
	duration    time.Duration
}

func parseFlags() (workload, error) {
	var load workload
	flag.StringVar(&load.bootstrap, "bootstrap", "127.0.0.1:9092", "the broker")
	flag.StringVar(&load.topic, "topic", "", "a topic that exists")
	flag.IntVar(&load.partitions, "partitions", 1, "how many of its partitions are written to, in turn")
	flag.IntVar(&load.connections, "connections", 1, "producers, each with a client of its own")
	flag.IntVar(&load.recordBytes, "record-bytes", 1024, "the size of a value")
	flag.IntVar(&load.rate, "rate", 0, "records a second over all producers; 0 is flat out")
	flag.BoolVar(&load.oneAtATime, "one-at-a-time", false, "await each record's acknowledgement before the next")
	flag.DurationVar(&load.warmUp, "warm-up", time.Second, "load that is not measured")
	flag.DurationVar(&load.duration, "duration", 5*time.Second, "load that is measured")
	flag.Parse()
	switch {
	case load.topic == "":
		return load, errors.New("-topic is required")
	case load.partitions < 1 || load.connections < 1 || load.duration <= 0:
		return load, errors.New("-partitions, -connections and -duration must be positive")
	case load.rate < 0 || load.warmUp < 0:
		return load, errors.New("-rate and -warm-up must not be negative")
	case load.recordBytes < 1 || load.recordBytes > maxRecordBytes:
		return load, fmt.Errorf("-record-bytes must be from 1 to %d", maxRecordBytes)
	}
	return load, nil
}

func exit(status int, err error) {
	fmt.Fprintln(os.Stderr, "franz-go:", err)
	os.Exit(status)
}

func main() {
	load, err := parseFlags()
	if err != nil {
		exit(2, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), load.warmUp+load.duration+patience)
	defer cancel()
	latencies, elapsed, err := run(ctx, load)
	if err == nil && len(latencies) == 0 {
		err = errors.New("no record was acknowledged after the warm-up")
	}
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(summarize(latencies, elapsed))
	}
	if err != nil {
		exit(1, err)
	}
}
