// Package ops holds every operation that a person can ask of the recorder, with its checks, its warnings and its JSON.
// The CLI, REST, the dashboard and MCP all call it, so they refuse and warn alike. It knows nothing of HTTP or of
// terminals, decides no permission, and reaches the recorder only through client.
//
// An operation that REST or MCP offers takes one struct and returns one, and their schemas are made from these types:
// a field with omitempty is optional, and a jsonschema tag describes it.
package ops

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Ops makes calls for one caller, who need not be the owner of the connection.
type Ops struct {
	caller   *pb.Caller
	recorder pb.RecorderServiceClient
	newKey   func() *pb.RequestKey
	status   func(context.Context) (*pb.StatusResponse, error)
}

// New returns the operations that a node makes for a caller. They are cheap to make for each request.
func New(c *client.Client, caller *pb.Caller) Ops {
	conn := typedConn{c.Conn()}
	status := func(ctx context.Context) (*pb.StatusResponse, error) {
		return pb.NewClusterServiceClient(conn).Status(ctx, &pb.StatusRequest{Caller: caller})
	}
	return Ops{caller, pb.NewRecorderServiceClient(conn), c.NewKey, status}
}

// typedConn turns the gRPC errors of unary calls into an [*Error].
type typedConn struct{ grpc.ClientConnInterface }

func (c typedConn) Invoke(ctx context.Context, method string, request, response any, opts ...grpc.CallOption) error {
	return refused(refusal.From(c.ClientConnInterface.Invoke(ctx, method, request, response, opts...)))
}

// Error is a refusal, by the recorder or by a check of this package. [errors.Is] matches it with the client's codes.
type Error struct {
	*pb.Refusal
	// Usage says that the request was badly put, and was not sent. varroactl exits with 2 for it.
	Usage bool
}

func (e *Error) Error() string { return e.Unwrap().Error() }

func (e *Error) Unwrap() error {
	return &client.Error{Code: client.Code(refusal.Name(e.Code)), Message: e.Message}
}

// RefusalOf returns the refusal behind an error of an operation, and nil for nil.
func RefusalOf(err error) *pb.Refusal {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Refusal
	}
	return refusal.From(err)
}

// refused returns a refusal as an error, and nil for nil.
func refused(r *pb.Refusal) error {
	if r == nil {
		return nil
	}
	return &Error{Refusal: r}
}

func invalid(format string, args ...any) error { return refused(refusal.Invalid(format, args...)) }

func usage(format string, args ...any) error { return &Error{refusal.Invalid(format, args...), true} }

// None is the input of an operation that takes none.
type None struct{}

// Warned is a part of each result that can have warnings.
type Warned struct {
	Warnings []string `json:"warnings,omitempty" jsonschema:"for people: what was allowed, but may be a mistake"`
}

// AllWarnings lets a caller find the warnings in a result of any type.
func (w Warned) AllWarnings() []string { return w.Warnings }

// parseChoice returns the enum value that text names, in any case. Empty text is the value 0, and choices has the
// words for the values from 1 on.
func parseChoice[Enum ~int32](what, text string, choices []string) (Enum, error) {
	if text == "" {
		return 0, nil
	}
	for i, choice := range choices {
		if strings.EqualFold(choice, text) {
			return Enum(i + 1), nil
		}
	}
	return 0, usage("unknown %s %.64q; the choices are %s", what, text, strings.Join(choices, ", "))
}

// choicesOf returns the words for an enum's values, from 1 on.
func choicesOf[Enum ~int32](names map[int32]string, word func(Enum) string) (choices []string) {
	for value := int32(1); names[value] != ""; value++ {
		choices = append(choices, word(Enum(value)))
	}
	return choices
}
