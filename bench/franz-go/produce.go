package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	maxRecordBytes = 512 << 10
	// Values are cut from this much noise, which is more than any batch or compressor's window holds.
	noiseBytes = 8 << 20
)

// A producer is one client, and so one connection for Produce. Its promises run one at a time.
type producer struct {
	client    *kgo.Client
	latencies []time.Duration
	lastAck   time.Time
	err       error
}

// run returns the latency of each record that fell due after the warm-up, and the time from there to the last
// acknowledgement.
func run(ctx context.Context, load workload) ([]time.Duration, time.Duration, error) {
	noise := make([]byte, noiseBytes+load.recordBytes)
	rand.Read(noise)
	producers := make([]producer, load.connections)
	for index := range producers {
		client, err := connect(ctx, load)
		if err != nil {
			return nil, 0, fmt.Errorf("cannot connect to %s: %w", load.bootstrap, err)
		}
		defer client.Close()
		producers[index].client = client
	}

	start := time.Now()
	var group sync.WaitGroup
	for index := range producers {
		group.Go(func() { producers[index].produce(ctx, load, index, start, noise) })
	}
	done := make(chan struct{})
	go func() { group.Wait(); close(done) }()
	select {
	case <-done:
	case <-ctx.Done():
		return nil, 0, errors.New("the broker fell behind, and did not catch up in time")
	}

	var latencies []time.Duration
	elapsed := load.duration
	for _, each := range producers {
		if each.err != nil {
			return nil, 0, fmt.Errorf("cannot produce to %s: %w", load.topic, each.err)
		}
		latencies = append(latencies, each.latencies...)
		elapsed = max(elapsed, each.lastAck.Sub(start)-load.warmUp)
	}
	return latencies, elapsed, nil
}

func connect(ctx context.Context, load workload) (*kgo.Client, error) {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(load.bootstrap),
		kgo.DefaultProduceTopic(load.topic),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		// Only Kafka would be sent the client's own telemetry.
		kgo.DisableClientMetrics(),
	)
	if err != nil {
		return nil, err
	}
	if _, _, err := client.ProducerID(ctx); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// produce sends this producer's share of the load. With a rate, record n is due n/rate after the start whatever the
// broker does, and its latency counts from then.
func (p *producer) produce(ctx context.Context, load workload, index int, start time.Time, noise []byte) {
	if load.rate > 0 {
		sharpenSleep()
	}
	measuredFrom := start.Add(load.warmUp)
	end := measuredFrom.Add(load.duration)
	acknowledged := make(chan struct{}, 1)
	var outstanding sync.WaitGroup
	defer outstanding.Wait()
	for turn := 0; ; turn++ {
		number := turn*load.connections + index
		due := time.Now()
		if load.rate > 0 {
			due = start.Add(time.Duration(number) * time.Second / time.Duration(load.rate))
			sleepUntil(due)
		}
		if !due.Before(end) {
			return
		}
		position := number * load.recordBytes % noiseBytes
		record := &kgo.Record{
			Partition: int32((turn + index) % load.partitions),
			Value:     noise[position : position+load.recordBytes],
		}
		outstanding.Add(1)
		p.client.Produce(ctx, record, func(_ *kgo.Record, err error) {
			p.lastAck = time.Now()
			if err != nil {
				p.err = err
			} else if !due.Before(measuredFrom) {
				p.latencies = append(p.latencies, p.lastAck.Sub(due))
			}
			if load.oneAtATime {
				acknowledged <- struct{}{}
			}
			outstanding.Done()
		})
		if load.oneAtATime {
			<-acknowledged
		}
	}
}

// sharpenSleep gives the goroutine a thread of its own with no timer slack. Go's timers can wake a millisecond late,
// which is more than the latencies being measured.
func sharpenSleep() {
	runtime.LockOSThread()
	syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, 1, 0)
}

func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		pause := syscall.NsecToTimespec(int64(left))
		// An interrupted sleep goes round again.
		_ = syscall.Nanosleep(&pause, nil)
	}
}
