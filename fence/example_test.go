package fence_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/varroa-fleet/recorder/fence"
)

func Example() {
	dir, err := os.MkdirTemp("", "fence")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	deploy := func(ctx context.Context, token uint64) error {
		pass, err := fence.Enter(ctx, filepath.Join(dir, "deploy.fence"), token)
		if err != nil {
			return err
		}
		defer pass.Close()
		fmt.Println("deploying with token", token)
		return nil
	}

	// The holder of 41 was paused, and arrives after its successor.
	for _, token := range []uint64{42, 41} {
		err := deploy(context.Background(), token)
		if stale, ok := errors.AsType[*fence.StaleError](err); ok {
			fmt.Println("refused", stale.Token, "after", stale.Highest)
		} else if err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// deploying with token 42
	// refused 41 after 42
}
