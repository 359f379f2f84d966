package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops/view"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Acting names the tenant of a call, for a caller whose connection has none.
type Acting struct {
	As string `json:"as,omitempty" jsonschema:"the tenant to act as, which needs the export; by default the lock's owner"`
}

// actingOn returns the operations of the same caller, as the tenant of a call on a lock.
func (o Ops) actingOn(a Acting, lock *pb.LockName) Ops {
	o.caller = proto.CloneOf(o.caller)
	o.caller.Tenant = cmp.Or(a.As, o.caller.Tenant, lock.GetOwner())
	return o
}

// Take is an acquire by a caller that has no client to wait and renew for it, such as a script with curl.
type Take struct {
	Acting
	TypedLock
	Key  string `json:"key" jsonschema:"a new random text for each acquire; a repeat with it gets the same hold or place"`
	Run  string `json:"run,omitempty" jsonschema:"by default that of the last hold in within, or else the key"`
	Wait uint32 `json:"wait,omitempty" jsonschema:"for how many seconds to wait for the grant, up to 30"`

	TTLSeconds   *float64    `json:"ttlSeconds,omitempty" jsonschema:"the lease of the wait and of the hold, 1 to 86400; 30 by default"`
	FreeOnExpiry bool        `json:"freeOnExpiry,omitempty" jsonschema:"free the lock if the lease lapses, instead of leaving it releasing"`
	NoQueue      bool        `json:"noQueue,omitempty" jsonschema:"refuse with TIMEOUT instead of joining the queue"`
	Also         []string    `json:"also,omitempty" jsonschema:"up to 15 more locks, as OWNER/NAME, granted together under one token"`
	Shared       bool        `json:"shared,omitempty" jsonschema:"hold it together with other shared holders"`
	Limit        *uint32     `json:"limit,omitempty" jsonschema:"hold it as one of at most this many, 1 to 1000"`
	Priority     int32       `json:"priority,omitempty" jsonschema:"a higher priority passes the waiters of a lower one"`
	Note         string      `json:"note,omitempty" jsonschema:"one line for people, of up to 512 bytes"`
	Within       []Enclosing `json:"within,omitempty" jsonschema:"up to 64 holds that this one runs inside, outermost first"`
	Holder       Whereabouts `json:"holder,omitzero" jsonschema:"where the caller runs; the recorder adds the user"`
}

// Enclosing is a hold that an acquire runs inside.
type Enclosing struct {
	LockRef
	Run   string `json:"run"`
	Token uint64 `json:"token"`
}

// Whereabouts is what a holder says of itself.
type Whereabouts struct {
	Host string `json:"host,omitempty"`
	PID  uint32 `json:"pid,omitempty"`
	Pod  string `json:"pod,omitempty"`
	Link string `json:"link,omitempty" jsonschema:"the URL of the CI job"`
}

// Taken is a hold, or a place in the queue.
type Taken struct {
	State      string   `json:"state" enum:"held,waiting"`
	Lock       string   `json:"lock" jsonschema:"what to name in a renew or a release: the first lock that no enclosing hold has"`
	Locks      []string `json:"locks" jsonschema:"all the locks that were asked for"`
	Run        string   `json:"run"`
	Key        string   `json:"key"`
	TTLSeconds float64  `json:"ttlSeconds" jsonschema:"renew the hold, or repeat the request, well within this time"`

	Token     uint64 `json:"token,omitempty" jsonschema:"if held: the fencing token"`
	Reentered bool   `json:"reentered,omitempty" jsonschema:"the holds in within have all the locks; there is nothing to release"`
	Position  uint32 `json:"position,omitempty" jsonschema:"if waiting: the place in the queue, from 1"`
	Reason    string `json:"reason,omitempty" jsonschema:"if waiting: what is in the way, for people"`
}

// Waiting reports whether the caller must send the same again.
func (t Taken) Waiting() bool { return t.Token == 0 }

// TakeHold asks for locks, and returns once they are granted or the wait is over. The place in the queue is then kept
// for one lease. If ctx ends first, a grant stays unsent, and so frees itself unless a repeat collects it.
func (o Ops) TakeHold(ctx context.Context, in Take) (Taken, error) {
	request, err := o.acquireRequest(in)
	if err != nil {
		return Taken{}, err
	}
	wait, err := parseWait(in.Wait)
	if err != nil {
		return Taken{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, wait+answerPatience)
	defer cancel()
	// Each copy renews the wait, so several are needed if the lease is short.
	longestPark := time.Duration(request.TtlMs) * time.Millisecond / 4
	for end := time.Now().Add(wait); ; request.Queued = true {
		request.ParkMs = uint32(max(0, min(time.Until(end)+time.Millisecond-1, longestPark)).Milliseconds())
		response, err := o.recorder.Acquire(ctx, request)
		switch {
		case RefusalOf(err).GetCode() == pb.Code_CODE_STALE_REQUEST: // a code that is internal to the protocol
			return Taken{}, refused(refusal.Unavailable("%s", RefusalOf(err).Message))
		case err != nil:
			return Taken{}, err
		case response.Offer != 0:
			// The next copy collects the grant, with a whole lease. It is not sent if the caller has gone.
		case response.State == pb.LockState_LOCK_STATE_HELD, !time.Now().Before(end):
			return newTaken(request, response), nil
		}
	}
}

func (o Ops) acquireRequest(in Take) (*pb.AcquireRequest, error) {
	locks, err := typedLocks(append([]string{in.Lock}, in.Also...), in.Exact)
	if err != nil {
		return nil, err
	}
	ttl, err := parseLease(in.TTLSeconds)
	if err != nil {
		return nil, err
	}
	request := &pb.AcquireRequest{
		Caller: o.actingOn(in.Acting, locks[0]).caller, Key: &pb.RequestKey{Id: in.Key, Stamp: o.newKey().Stamp},
		Lock: locks[0], Also: locks[1:], TtlMs: uint32(ttl.Milliseconds()), FreeOnExpiry: in.FreeOnExpiry,
		NoQueue: in.NoQueue, Shared: in.Shared, Priority: in.Priority, Note: in.Note, WantsOffer: true,
	}
	if h := in.Holder; h != (Whereabouts{}) {
		request.Terms = &pb.Terms{Holder: &pb.HolderDetails{Host: h.Host, Pid: h.PID, Pod: h.Pod, Link: h.Link}}
	}
	for _, hold := range in.Within {
		lock, err := SplitLock(hold.Lock)
		if err != nil {
			return nil, err
		}
		request.Within = append(request.Within, &pb.Hold{Lock: lock, Run: hold.Run, Token: hold.Token})
		request.Run = hold.Run
	}
	request.Run = cmp.Or(in.Run, request.Run, in.Key)
	if in.Limit != nil {
		if request.Limit = *in.Limit; request.Limit == 0 {
			return nil, invalid("a lock's limit must be from 1 to %d holders", limits.Holders)
		}
	}
	if in.NoQueue && in.Wait > 0 {
		return nil, invalid("with noQueue there is no wait; leave one of them out")
	}
	return request, refused(refusal.First(limits.CheckLine("key", in.Key, limits.Name), limits.CheckAcquire(request)))
}

// typedLocks reads each OWNER/NAME, and drops repeats.
func typedLocks(texts []string, exact bool) (locks []*pb.LockName, err error) {
	if len(texts) > limits.Locks {
		return nil, invalid("an acquire of %d locks is past the limit of %d", len(texts), limits.Locks)
	}
	for _, text := range texts {
		if !exact {
			text = trimLock(text)
			if err := cmp.Or(refuseGlob(text), refuseInvisible(text), refuseList(text)); err != nil {
				return nil, err
			}
		}
		lock, err := SplitLock(text)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(locks, func(l *pb.LockName) bool { return proto.Equal(l, lock) }) {
			locks = append(locks, lock)
		}
	}
	return locks, nil
}

// refuseList refuses what varroactl would read as several locks. Taken as one, it would exclude no one.
func refuseList(text string) error {
	if len(SplitNames(text)) == 1 {
		return nil
	}
	return usage("%.300q looks like a list, but would be one lock; put the others in also, or set exact", text)
}

func parseLease(seconds *float64) (time.Duration, error) {
	if seconds == nil {
		return limits.DefaultLease, nil
	}
	// Compared as numbers, since a Duration could overflow.
	if least, most := limits.MinLease.Seconds(), limits.MaxLease.Seconds(); *seconds < least || *seconds > most {
		return 0, invalid("ttlSeconds is %g; a lease lasts from %g to %g seconds", *seconds, least, most)
	}
	return time.Duration(*seconds * float64(time.Second)).Round(time.Millisecond), nil
}

func newTaken(request *pb.AcquireRequest, response *pb.AcquireResponse) Taken {
	locks := append([]*pb.LockName{request.Lock}, request.Also...)
	claimed := slices.IndexFunc(locks, func(lock *pb.LockName) bool {
		return !slices.ContainsFunc(request.Within, func(outer *pb.Hold) bool {
			return outer.Run == request.Run && proto.Equal(outer.Lock, lock)
		})
	})
	names := view.Each(locks, view.LockName)
	return Taken{
		State: view.LockState(response.State), Lock: names[max(claimed, 0)], Locks: names,
		Run: request.Run, Key: request.Key.Id, TTLSeconds: float64(cmp.Or(response.TtlMs, request.TtlMs)) / 1000,
		Token: response.Token, Reentered: response.Reentered, Position: response.Position, Reason: response.Blocker,
	}
}

// TakenRef names what a [Take] has got.
type TakenRef struct {
	Acting
	LockRef
	Run   string `json:"run,omitempty" jsonschema:"needed with a token; by default the key"`
	Key   string `json:"key,omitempty" jsonschema:"that of the acquire; give it or the token"`
	Token uint64 `json:"token,omitempty"`
}

func onTaken[Out any](
	ctx context.Context, o Ops, in TakenRef, act func(Ops, context.Context, client.Hold) (Out, error),
) (out Out, err error) {
	lock, err := SplitLock(in.Lock)
	if err != nil {
		return out, err
	}
	if in.Key == "" && (in.Token == 0 || in.Run == "") {
		return out, invalid("say which hold is meant: give its key, or its run and its token")
	}
	lock.Owner = strings.TrimSpace(lock.Owner) // as when it was taken
	hold := client.Hold{Owner: lock.Owner, Name: lock.Name, Run: in.Run, Key: in.Key, Token: in.Token}
	return act(o.actingOn(in.Acting, lock), ctx, hold)
}

// RenewTaken is [Ops.RenewHold] as a tenant.
func (o Ops) RenewTaken(ctx context.Context, in TakenRef) (Renewal, error) {
	return onTaken(ctx, o, in, Ops.RenewHold)
}

// ReleaseTaken is [Ops.ReleaseHold] as a tenant.
func (o Ops) ReleaseTaken(ctx context.Context, in TakenRef) (HoldRelease, error) {
	return onTaken(ctx, o, in, Ops.ReleaseHold)
}

// TenantLock is a lock, as one tenant uses it.
type TenantLock struct {
	Acting
	LockRef
}

// TenantValue is a write of a value by one tenant.
type TenantValue struct {
	Acting
	ValueWrite
}

// asTenant runs an operation on a lock as a tenant.
func asTenant[In, Out any](
	ctx context.Context, o Ops, ref TenantLock, op func(Ops, context.Context, In) (Out, error), in In,
) (out Out, err error) {
	lock, err := SplitLock(ref.Lock)
	if err != nil {
		return out, err
	}
	return op(o.actingOn(ref.Acting, lock), ctx, in)
}

// SetValueAs is [Ops.SetValue] as a tenant.
func (o Ops) SetValueAs(ctx context.Context, in TenantValue) (WrittenValue, error) {
	return asTenant(ctx, o, TenantLock{in.Acting, in.LockRef}, Ops.SetValue, in.ValueWrite)
}

// Written is [view.Value] under a name that does not hide its field Value where it is embedded.
type Written view.Value

// AttributedValue is a value with its writer.
type AttributedValue struct {
	Written
	Tenant string `json:"tenant" jsonschema:"the tenant of the hold that wrote it"`
}

// GetValueAs is [Ops.GetValue] as a tenant, so that the right to take the lock is enough.
func (o Ops) GetValueAs(ctx context.Context, in TenantLock) (AttributedValue, error) {
	read := func(o Ops, ctx context.Context, ref LockRef) (AttributedValue, error) {
		lock, response, err := o.readValue(ctx, ref)
		value := response.GetValue()
		return AttributedValue{Written(view.NewValue(lock, value)), value.GetTenant()}, err
	}
	return asTenant(ctx, o, in, read, in.LockRef)
}

// LeaderAs is [Ops.Leader] as a tenant.
func (o Ops) LeaderAs(ctx context.Context, in TenantLock) (view.Leader, error) {
	return asTenant(ctx, o, in, Ops.Leader, in.LockRef)
}

// CheckLockGrant fails with CROSS_TENANT unless the tenant may take the lock, and with PERMISSION_DENIED if the caller
// may neither read nor take that tenant's locks.
func (o Ops) CheckLockGrant(ctx context.Context, in TenantLock) (Granted, error) {
	lock, err := SplitLock(in.Lock)
	if err != nil {
		return Granted{}, err
	}
	caller := o.actingOn(in.Acting, lock).caller
	_, err = o.recorder.CheckGrant(ctx,
		&pb.CheckGrantRequest{Caller: caller, Owner: lock.Owner, Target: &pb.CheckGrantRequest_Lock{Lock: lock.Name}})
	return Granted{Granted: err == nil, Tenant: caller.Tenant, Owner: lock.Owner, Lock: lock.Name}, err
}
