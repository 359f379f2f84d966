package jenkinsapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

var errNoExecutor = errors.New("the build has no executor yet, so a stop would be a hard kill")

// CancelItem asks that a queue item be cancelled. It may be repeated. Only [Client.Item] tells what came of it, since
// the build may have been starting.
func (c *Client) CancelItem(ctx context.Context, id uint64) error {
	_, _, err := c.post(ctx, fmt.Sprintf("/queue/cancelItem?id=%d", id), nil, callTimeout)
	switch Status(err) {
	case http.StatusNotFound, http.StatusInternalServerError: // it is no longer waiting
		return nil
	case http.StatusUnprocessableEntity:
		return needsCancel(err)
	}
	return err
}

// Stop interrupts a build, as its abort button does. Each call is a further interrupt, which would cut short the
// finally blocks that the first has begun. Only [ErrNotSent] and a status from 400 to 499 prove that there was none.
func (c *Client) Stop(ctx context.Context, fullName string, number uint64) error {
	// A Pipeline that resumes after a restart lacks an executor at first. Jenkins then takes a stop for a kill,
	// which ends the build and leaves its processes running.
	path := buildPath(fullName, number)
	build, err := get[struct{ Executor *struct{} }](ctx, c, path, "executor[number]")
	if err == nil && build.Executor == nil {
		err = errNoExecutor
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	if _, _, err = c.post(ctx, path+"/stop", nil, callTimeout); Status(err) == http.StatusForbidden {
		return needsCancel(err)
	}
	return err
}

func needsCancel(err error) error { return fmt.Errorf("%w; the mite's user needs Job/Cancel", err) }
