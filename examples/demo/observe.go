package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// claim is a row of `varroactl locks list`.
type claim struct {
	State    string `json:"state"`
	Run      string `json:"run"`
	Token    uint64 `json:"token"`
	Position int    `json:"position"`
}

// query reads the JSON of a varroactl command, and leaves it out of the transcript.
func query[T any](s *shell, args string) (T, error) {
	var result T
	output, err := s.command(s.ctx, strings.Fields("varroactl -o json "+args)).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, failed.Stderr)
	}
	if err == nil {
		err = json.Unmarshal(output, &result)
	}
	if err != nil {
		return result, fmt.Errorf("varroactl %s: %w", args, err)
	}
	return result, nil
}

// leader returns the leader's id. It fails during an election.
func (d *demo) leader() (string, error) {
	status, err := query[struct{ Leader string }](d.shell, "cluster status")
	return status.Leader, err
}

// showLocks waits until the lock table is as wanted, and then prints it.
func (d *demo) showLocks(want ...claim) {
	var got []claim
	err := d.until(func() (bool, error) {
		list, err := query[struct{ Locks []claim }](d.shell, "locks list")
		if err == nil {
			got = list.Locks
		}
		return err == nil && slices.Equal(got, want), err
	})
	if err != nil {
		d.failf("the locks are %+v, not %+v: %w", got, want, err)
	}
	d.run(strings.Fields("locks list"), 0)
}

// granted waits for a job to print its fencing token, and checks that it is the highest yet.
func (d *demo) granted(j *job) { d.rose(j.expect(`fencing token (\d+)\n`)) }

// rose checks that a token is higher than the last.
func (d *demo) rose(text string) {
	token, err := strconv.ParseUint(text, 10, 64)
	d.check(err)
	if token <= d.token {
		d.failf("the token went from %d to %d", d.token, token)
	}
	if d.token != 0 {
		d.say("# The token rose from %d to %d.", d.token, token)
	}
	d.token = token
}
