package ops

import (
	"context"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// GetValue reads a lock's value. It reflects every write that was acknowledged before the call.
func (o Ops) GetValue(ctx context.Context, ref LockRef) (view.Value, error) {
	lock, response, err := o.readValue(ctx, ref)
	return view.NewValue(lock, response.GetValue()), err
}

// Leader returns the present leader of the election on a lock. One that has died counts until its lease lapses.
func (o Ops) Leader(ctx context.Context, ref LockRef) (view.Leader, error) {
	lock, response, err := o.readValue(ctx, ref)
	leader := view.Leader{Lock: view.LockName(lock), Token: response.GetLeaderToken()}
	if leader.Token != 0 {
		leader.Value = response.Value.GetValue()
	}
	return leader, err
}

func (o Ops) readValue(ctx context.Context, ref LockRef) (*pb.LockName, *pb.GetValueResponse, error) {
	lock, err := SplitLock(ref.Lock)
	if err != nil {
		return nil, nil, err
	}
	response, err := o.recorder.GetValue(ctx, &pb.GetValueRequest{Caller: o.caller, Lock: lock})
	return lock, response, err
}

// ValueWrite asks to replace a lock's value.
type ValueWrite struct {
	LockRef
	Token uint64 `json:"token" jsonschema:"that of the caller's exclusive hold on the lock"`
	Value string `json:"value" jsonschema:"up to 64 KiB; an empty one deletes the value"`
}

// WrittenValue is a write that was made.
type WrittenValue struct {
	LockRef
	Token uint64 `json:"token"`
	Size  uint32 `json:"size" jsonschema:"in bytes; 0 if the value was deleted"`
}

// SetValue writes a lock's value. Anyone but its exclusive holder gets LOCK_LOST.
func (o Ops) SetValue(ctx context.Context, in ValueWrite) (WrittenValue, error) {
	lock, err := SplitLock(in.Lock)
	if err != nil {
		return WrittenValue{}, err
	}
	request := &pb.SetValueRequest{Caller: o.caller, Key: o.newKey(), Lock: lock, Token: in.Token, Value: in.Value}
	// A value that is huge, or not UTF-8, could not even be sent.
	if err = refused(limits.CheckSetValue(request)); err == nil {
		_, err = o.recorder.SetValue(ctx, request)
	}
	return WrittenValue{in.LockRef, in.Token, uint32(len(in.Value))}, err
}

// ValueQuery selects locks that have a value.
type ValueQuery struct {
	Owner string `json:"owner,omitempty" jsonschema:"only locks that this tenant owns"`
	Page
}

// ValueList is a page of values, by owner and name.
type ValueList struct {
	Values []view.ListedValue `json:"values"`
	More
}

func (l ValueList) rows() ([]view.ListedValue, More) { return l.Values, l.More }

// ListValues lists the locks that have a value.
func (o Ops) ListValues(ctx context.Context, q ValueQuery) (list ValueList, err error) {
	fetch := func(page *pb.Page) ([]*pb.LockValue, string, error) {
		response, err := o.recorder.ListValues(ctx, &pb.ListValuesRequest{Caller: o.caller, Page: page, Owner: q.Owner})
		return response.GetValues(), response.GetNextCursor(), err
	}
	list.Values, list.More, err = fill(q.Page, view.NewListedValue, fetch)
	return list, err
}
