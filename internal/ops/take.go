package ops

import (
	"cmp"
	"context"
	"math"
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

// Wanted names one lock, or a pool.
type Wanted struct {
	Lock string `json:"lock,omitempty" jsonschema:"OWNER/NAME; give it or a pool"`
	Pool string `json:"pool,omitempty" jsonschema:"OWNER/NAME of a pool"`
}

// text returns the one name that is given.
func (w Wanted) text() (string, error) {
	if (w.Lock == "") == (w.Pool == "") {
		return "", invalid("give either lock or pool, as OWNER/NAME")
	}
	return w.Lock + w.Pool, nil
}

// Ask is what a [Take] and a [Booking] share: what to wait for, and how.
type Ask struct {
	Acting
	Wanted
	Exact bool   `json:"exact,omitempty" jsonschema:"take each name as it is, with any comma, *, ? or space around it"`
	Key   string `json:"key" jsonschema:"a new random text for each acquire; a repeat with it gets the same hold or place"`
	Run   string `json:"run,omitempty" jsonschema:"by default that of the last hold in within, or else the key"`
	Wait  uint32 `json:"wait,omitempty" jsonschema:"for how many seconds to wait for the grant, up to 30"`

	TTLSeconds *float64    `json:"ttlSeconds,omitempty" jsonschema:"the lease of the wait and of the hold, 1 to 86400; 30 by default"`
	NoQueue    bool        `json:"noQueue,omitempty" jsonschema:"refuse with TIMEOUT instead of joining the queue"`
	Also       []string    `json:"also,omitempty" jsonschema:"up to 15 more locks, as OWNER/NAME, granted together under one token"`
	Quantity   *uint32     `json:"quantity,omitempty" jsonschema:"with a pool: how many members, 1 to 16; 1 by default"`
	Selector   string      `json:"selector,omitempty" jsonschema:"with a pool: KEY=VALUE, KEY!=VALUE, KEY or !KEY, with commas"`
	Priority   int32       `json:"priority,omitempty" jsonschema:"a higher priority passes the waiters of a lower one"`
	Note       string      `json:"note,omitempty" jsonschema:"one line for people, of up to 512 bytes"`
	Holder     Whereabouts `json:"holder,omitzero" jsonschema:"where the caller runs; the recorder adds the user"`
}

// Take is an acquire by a caller that has no client to wait and renew for it, such as a script with curl.
type Take struct {
	Ask
	FreeOnExpiry   bool        `json:"freeOnExpiry,omitempty" jsonschema:"free the lock if the lease lapses, instead of leaving it releasing"`
	Shared         bool        `json:"shared,omitempty" jsonschema:"hold it together with other shared holders"`
	Limit          *uint32     `json:"limit,omitempty" jsonschema:"hold it as one of at most this many, 1 to 1000"`
	MaxHoldSeconds *float64    `json:"maxHoldSeconds,omitempty" jsonschema:"no renew extends the hold past this length"`
	Within         []Enclosing `json:"within,omitempty" jsonschema:"up to 64 holds that this one runs inside, outermost first"`
}

// Booking asks for a reservation in the way that a [Take] asks for a hold.
type Booking struct {
	Ask
	ForSeconds float64 `json:"forSeconds" jsonschema:"how long to keep it, from the grant; 1 second to 30 days"`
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

// Standing is how far an [Ask] has come.
type Standing struct {
	State      string   `json:"state" enum:"held,reserved,waiting"`
	Lock       string   `json:"lock,omitempty" jsonschema:"what to name in a renew or a release: the first lock that no enclosing hold has"`
	Pool       string   `json:"pool,omitempty" jsonschema:"the pool that was asked for; it too names the hold or the wait"`
	Locks      []string `json:"locks" jsonschema:"all the locks that were asked for, or that the pool has granted"`
	Run        string   `json:"run"`
	Key        string   `json:"key"`
	TTLSeconds float64  `json:"ttlSeconds,omitempty" jsonschema:"renew the hold, or repeat the request, well within this time"`

	Members  []TakenMember `json:"members,omitempty" jsonschema:"once granted: those of the locks that are in a pool"`
	Until    *time.Time    `json:"until,omitempty" jsonschema:"once granted: the end of the reservation, or the hold's limit"`
	Position uint32        `json:"position,omitempty" jsonschema:"if waiting: the place in the queue, from 1"`
	Reason   string        `json:"reason,omitempty" jsonschema:"if waiting: what is in the way, for people"`
}

// Waiting reports whether the caller must send the same again.
func (s Standing) Waiting() bool { return s.State == view.LockState(pb.LockState_LOCK_STATE_WAITING) }

// TakenMember is a member of a pool, with what its holder is told.
type TakenMember struct {
	Name       string            `json:"name"`
	Properties map[string]string `json:"properties"`
}

// Taken is a hold, or a place in the queue.
type Taken struct {
	Standing
	Token     uint64 `json:"token,omitempty" jsonschema:"if held: the fencing token"`
	Reentered bool   `json:"reentered,omitempty" jsonschema:"the holds in within have all the locks; there is nothing to release"`
}

// Booked is a reservation, or a place in the queue.
type Booked struct {
	Standing
	Extended bool `json:"extended,omitempty" jsonschema:"the caller had reserved it already, and its end was set anew"`
}

// TakeHold asks for locks, and returns once they are granted or the wait is over. The place in the queue is then kept
// for one lease. If ctx ends first, a grant stays unsent, and so frees itself unless a repeat collects it.
func (o Ops) TakeHold(ctx context.Context, in Take) (Taken, error) {
	request, err := o.holdRequest(in)
	if err != nil {
		return Taken{}, err
	}
	response, err := o.awaitGrant(ctx, request, in.Wait)
	if err != nil {
		return Taken{}, err
	}
	return Taken{newStanding(request, response), response.Token, response.Reentered}, nil
}

// Book asks for a reservation, or extends the caller's own. It waits as [Ops.TakeHold] does.
func (o Ops) Book(ctx context.Context, in Booking) (Booked, error) {
	request, err := o.acquireRequest(in.Ask)
	if err != nil {
		return Booked{}, err
	}
	if request.Terms.ReserveMs, err = parseSeconds("forSeconds", &in.ForSeconds, 0, limits.Reservation); err != nil {
		return Booked{}, err
	}
	response, err := o.awaitGrant(ctx, request, in.Wait)
	if err != nil {
		return Booked{}, err
	}
	booked := Booked{newStanding(request, response), response.Reentered}
	if !booked.Waiting() {
		booked.State, booked.TTLSeconds = view.LockState(pb.LockState_LOCK_STATE_RESERVED), 0
	}
	return booked, nil
}

// awaitGrant checks a request, and sends copies of it until it is granted or the wait is over.
func (o Ops) awaitGrant(ctx context.Context, request *pb.AcquireRequest, seconds uint32) (*pb.AcquireResponse, error) {
	request.Run = cmp.Or(request.Run, request.Key.Id)
	if request.Terms.SizeVT() == 0 {
		request.Terms = nil
	}
	if r := refusal.First(limits.CheckLine("key", request.Key.Id, limits.Name), limits.CheckAcquire(request)); r != nil {
		return nil, refused(r)
	}
	wait, err := parseWait(seconds)
	if err != nil {
		return nil, err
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
			return nil, refused(refusal.Unavailable("%s", RefusalOf(err).Message))
		case err != nil:
			return nil, err
		case response.Offer != 0:
			// The next copy collects the grant, with a whole lease. It is not sent if the caller has gone.
		case response.State == pb.LockState_LOCK_STATE_HELD, !time.Now().Before(end):
			return response, nil
		}
	}
}

func (o Ops) acquireRequest(in Ask) (*pb.AcquireRequest, error) {
	first, err := in.text()
	if err != nil {
		return nil, err
	}
	if in.Pool != "" && len(in.Also) > 0 {
		return nil, invalid("an acquire names either a pool or locks; leave out also")
	}
	locks, err := typedLocks(append([]string{first}, in.Also...), in.Exact)
	if err != nil {
		return nil, err
	}
	if in.Pool != "" {
		locks[0].Kind = pb.LockKind_LOCK_KIND_POOL
	}
	ttl, err := parseSeconds("ttlSeconds", in.TTLSeconds, limits.DefaultLease, limits.MaxLease)
	if err != nil {
		return nil, err
	}
	terms := &pb.Terms{Selector: in.Selector}
	if in.Quantity != nil {
		if terms.Quantity = *in.Quantity; terms.Quantity == 0 {
			return nil, invalid("a quantity must be from 1 to %d members", limits.Locks)
		}
	}
	if h := in.Holder; h != (Whereabouts{}) {
		terms.Holder = &pb.HolderDetails{Host: h.Host, Pid: h.PID, Pod: h.Pod, Link: h.Link}
	}
	if in.NoQueue && in.Wait > 0 {
		return nil, invalid("with noQueue there is no wait; leave one of them out")
	}
	return &pb.AcquireRequest{
		Caller: o.actingOn(in.Acting, locks[0]).caller, Key: &pb.RequestKey{Id: in.Key, Stamp: o.newKey().Stamp},
		Lock: locks[0], Also: locks[1:], Run: in.Run, TtlMs: uint32(ttl), NoQueue: in.NoQueue, Priority: in.Priority,
		Note: in.Note, Terms: terms, WantsOffer: true,
	}, nil
}

func (o Ops) holdRequest(in Take) (*pb.AcquireRequest, error) {
	request, err := o.acquireRequest(in.Ask)
	if err != nil {
		return nil, err
	}
	request.FreeOnExpiry, request.Shared = in.FreeOnExpiry, in.Shared
	for _, hold := range in.Within {
		lock, err := SplitLock(hold.Lock)
		if err != nil {
			return nil, err
		}
		request.Within = append(request.Within, &pb.Hold{Lock: lock, Run: hold.Run, Token: hold.Token})
		request.Run = cmp.Or(in.Run, hold.Run)
	}
	if in.Limit != nil {
		if request.Limit = *in.Limit; request.Limit == 0 {
			return nil, invalid("a lock's limit must be from 1 to %d holders", limits.Holders)
		}
	}
	request.Terms.MaxHoldMs, err = parseSeconds("maxHoldSeconds", in.MaxHoldSeconds, 0, limits.LongestHold)
	return request, err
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

// parseSeconds returns the length in a field, in milliseconds.
func parseSeconds(field string, seconds *float64, absent, longest time.Duration) (uint64, error) {
	if seconds == nil {
		return uint64(absent.Milliseconds()), nil
	}
	// Compared as numbers, since a Duration could overflow.
	if least, most := limits.MinLease.Seconds(), longest.Seconds(); *seconds < least || *seconds > most {
		return 0, invalid("%s is %.10g; it must be from %.0f to %.0f", field, *seconds, least, most)
	}
	return uint64(math.Round(*seconds * 1000)), nil
}

func newStanding(request *pb.AcquireRequest, response *pb.AcquireResponse) Standing {
	s := Standing{
		State: view.LockState(response.State), Run: request.Run, Key: request.Key.Id,
		TTLSeconds: float64(cmp.Or(response.TtlMs, request.TtlMs)) / 1000,
		Position:   response.Position, Reason: response.Blocker,
	}
	if response.Until != nil {
		s.Until = new(response.Until.AsTime())
	}
	for _, member := range response.Members {
		s.Members = append(s.Members, TakenMember{member.Name, view.Pairs(member.Properties)})
	}
	locks := append([]*pb.LockName{request.Lock}, request.Also...)
	if request.Lock.Kind == pb.LockKind_LOCK_KIND_POOL {
		s.Pool = view.LockName(request.Lock)
		locks = view.Each(response.Members, func(member *pb.PoolMember) *pb.LockName {
			return &pb.LockName{Owner: request.Lock.Owner, Name: member.Name}
		})
	}
	claimed := slices.IndexFunc(locks, func(lock *pb.LockName) bool {
		return !slices.ContainsFunc(request.Within, func(outer *pb.Hold) bool {
			return outer.Run == request.Run && proto.Equal(outer.Lock, lock)
		})
	})
	if s.Locks = view.Each(locks, view.LockName); len(locks) > 0 {
		s.Lock = s.Locks[max(claimed, 0)]
	}
	return s
}

// TakenRef names what a [Take] has got.
type TakenRef struct {
	Acting
	Wanted
	Run   string `json:"run,omitempty" jsonschema:"needed with a token; by default the key"`
	Key   string `json:"key,omitempty" jsonschema:"that of the acquire; give it or the token"`
	Token uint64 `json:"token,omitempty"`
}

func onTaken[Out any](
	ctx context.Context, o Ops, in TakenRef, act func(Ops, context.Context, client.Hold) (Out, error),
) (out Out, err error) {
	name, err := in.text()
	if err != nil {
		return out, err
	}
	lock, err := SplitLock(name)
	if err != nil {
		return out, err
	}
	if in.Key == "" && (in.Token == 0 || in.Run == "") {
		return out, invalid("say which hold is meant: give its key, or its run and its token")
	}
	lock.Owner = strings.TrimSpace(lock.Owner) // as when it was taken
	hold := client.Hold{Owner: lock.Owner, Name: lock.Name, Run: in.Run, Key: in.Key, Token: in.Token, Pool: in.Pool != ""}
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
