package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/varroa-fleet/recorder/fence"
)

// ledger is the fenced resource: a file with one line for each entry. A fence works among the processes of one
// machine. If the replicas ran on several, this code would be in the server that has the file.
type ledger struct{ path string }

// append adds an entry. The error is a *fence.StaleError if a later leader has written.
func (l ledger) append(ctx context.Context, token uint64, text string) (err error) {
	pass, err := fence.Enter(ctx, l.path+".fence", token)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pass.Close()) }()

	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, token, text)
	return errors.Join(err, file.Close())
}
