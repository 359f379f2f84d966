package jenkinsapi

import (
	"context"
	"fmt"
	"net/http"
)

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

// Stop interrupts a build, as its abort button does, unless the build shows that it is stopping already. Only
// [ErrNotSent] and a status from 400 to 499 prove that there was no interrupt.
func (c *Client) Stop(ctx context.Context, fullName string, number uint64) error {
	path := buildPath(fullName, number)
	build, err := get[struct {
		Executor *struct{}
		Actions  Actions
	}](ctx, c, path, "executor[number],"+causesTree)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	case build.Actions.Stopping():
		return nil
	case build.Executor == nil:
		// A Pipeline that resumes after a restart lacks one at first. Jenkins then takes a stop for a kill, which
		// ends the build and leaves its processes running.
		return fmt.Errorf("%w: the build has no executor yet, so a stop would be a hard kill", ErrNotSent)
	}
	if _, _, err = c.post(ctx, path+"/stop", nil, callTimeout); Status(err) == http.StatusForbidden {
		return needsCancel(err)
	}
	return err
}

func needsCancel(err error) error { return fmt.Errorf("%w; the mite's user needs Job/Cancel", err) }
