// Command user stands for a program of another module. Its arguments are a tenant and endpoints.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/varroa-fleet/recorder/client"
)

func main() {
	c, err := client.New(client.Config{Tenant: os.Args[1], Endpoints: os.Args[2:]})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	err = c.WithLock(context.Background(), "deploy", func(_ context.Context, token uint64) error {
		_, err := fmt.Println("token", token)
		return err
	}, client.MaxWait(time.Minute))
	if err != nil {
		log.Fatal(err)
	}
}
