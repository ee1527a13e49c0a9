// Produces records with franz-go or sarama, and then prints what a member of a group reads and commits.
//
//	go-clients franz-go|sarama BOOTSTRAP TOPIC VALUE...
//
// The group has the topic's name. Every setting is the client's default, but for those that the code names.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	clients := map[string]func(context.Context, string, string, []string) error{"franz-go": franz, "sarama": withSarama}
	if len(os.Args) < 5 || clients[os.Args[1]] == nil {
		log.Fatal("usage: go-clients franz-go|sarama BOOTSTRAP TOPIC VALUE...")
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := clients[os.Args[1]](ctx, os.Args[2], os.Args[3], os.Args[4:]); err != nil {
		log.Fatal(err)
	}
}

func franz(ctx context.Context, bootstrap, topic string, values []string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap), kgo.ConsumerGroup(topic), kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	for _, value := range values {
		if err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte(value), Value: []byte(value)}).FirstErr(); err != nil {
			return err
		}
	}
	for left := len(values); left > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(record *kgo.Record) { fmt.Println(string(record.Value)) })
		left -= fetches.NumRecords()
	}
	return client.CommitUncommittedOffsets(ctx)
}

func withSarama(ctx context.Context, bootstrap, topic string, values []string) error {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true // A synchronous producer insists on it.
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	producer, err := sarama.NewSyncProducer([]string{bootstrap}, config)
	if err != nil {
		return err
	}
	defer producer.Close()
	for _, value := range values {
		text := sarama.StringEncoder(value)
		if _, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Key: text, Value: text}); err != nil {
			return err
		}
	}

	group, err := sarama.NewConsumerGroup([]string{bootstrap}, topic, config)
	if err != nil {
		return err
	}
	read, ended := make(handler, len(values)), make(chan error, 1)
	go func() { ended <- group.Consume(ctx, []string{topic}, read) }()
	for range values {
		select {
		case value := <-read:
			fmt.Println(value)
		case err := <-ended:
			return fmt.Errorf("the group's session ended early: %v", err)
		}
	}
	return group.Close()
}

// handler passes on the values that it has marked as read.
type handler chan string

func (handler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (read handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		read <- string(message.Value)
	}
	return nil
}
