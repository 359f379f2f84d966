package client

import (
	"cmp"
	"context"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Value is the text that a holder has left on a lock, such as the version that it deployed. It outlasts the hold.
// The zero Value means that the lock has none.
type Value struct {
	Text string
	// Token is that of the hold that wrote it.
	Token   uint64
	Updated time.Time
}

// SetValue gives the lock, or the first of several, a value of up to 64 KiB of UTF-8. An empty one deletes it.
// The recorder checks the hold and writes in one step, so a holder that is late gets [ErrLockLost] and changes
// nothing. So does one that shares the lock with others.
func (l *Lock) SetValue(ctx context.Context, text string) error {
	return l.client.SetValue(ctx, l.Holds()[0], text)
}

// SetValue is [Lock.SetValue] for a hold of which only the lock and the token are known.
func (c *Client) SetValue(ctx context.Context, hold Hold, text string) error {
	req := &pb.SetValueRequest{Caller: c.caller, Lock: hold.message().Lock, Token: hold.Token, Value: text}
	if r := limits.CheckSetValue(req); r != nil {
		return newError(r)
	}
	_, err := write(ctx, c, services.SetValue, req, &req.Key)
	return err
}

// Value reads a lock's value, which reflects every write that was acknowledged before the call. Whoever may take
// or read the lock may do so. Of the options, only [Owner] applies.
func (c *Client) Value(ctx context.Context, name string, opts ...Option) (Value, error) {
	response, err := read(ctx, c, services.GetValue, c.valueRequest(name, opts))
	if value := response.GetValue(); value != nil {
		return Value{Text: value.Value, Token: value.Token, Updated: value.Updated.AsTime()}, nil
	}
	return Value{}, err
}

func (c *Client) valueRequest(name string, opts []Option) *pb.GetValueRequest {
	owner := cmp.Or(newOptions(opts).owner, c.caller.Tenant)
	return &pb.GetValueRequest{Caller: c.caller, Lock: &pb.LockName{Owner: owner, Name: name}}
}
