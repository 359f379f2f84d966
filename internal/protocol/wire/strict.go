package wire

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/varroa-fleet/recorder/internal/protocol/format"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Protobuf passes over a field that it does not know, so an older node would take a new request for
// a plainer one. Each unary method therefore has a twin, which refuses such a field. A node of
// format 1 has no twins, and so refuses the whole call.
const strictPrefix = "Strict"

// withStrictMethods returns a service that also has the strict twin of each unary method. To an
// interceptor, a twin has the name of the plain method.
func withStrictMethods(service grpc.ServiceDesc) *grpc.ServiceDesc {
	service.Methods = slices.Clip(service.Methods)
	for _, plain := range service.Methods {
		service.Methods = append(service.Methods, grpc.MethodDesc{
			MethodName: strictPrefix + plain.MethodName,
			Handler: func(server any, ctx context.Context, decode func(any) error, next grpc.UnaryServerInterceptor) (any, error) {
				return plain.Handler(server, ctx, func(request any) error {
					if err := decode(request); err != nil {
						return err
					}
					if unknown := usageOf(request).Unknown; unknown != "" {
						return tooOld("a field of "+string(unknown.Name()), "every node and gateway")
					}
					return nil
				}, next)
			},
		})
	}
	return &service
}

// sendStrictly is the interceptor that gives a request to the strict twin if it needs that.
func sendStrictly(
	ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker,
	options ...grpc.CallOption,
) error {
	if usageOf(request).Needs <= format.First {
		return invoke(ctx, method, request, response, conn, options...)
	}
	service, name := path.Split(method)
	err := invoke(ctx, service+strictPrefix+name, request, response, conn, options...)
	if status.Code(err) == codes.Unimplemented {
		return tooOld("this form of "+name, membersOfFormat1(ctx, conn))
	}
	return err
}

// AcquireCall returns an acquire as the call of a session. It has the strict kind if it needs that.
func AcquireCall(req *pb.AcquireRequest) *pb.Call {
	// format.Of would say the same, at too high a cost for every acquire. A test holds the two together.
	t := req.GetTerms()
	newTerms := t.GetMaxHoldMs() != 0 || t.GetReserveMs() != 0 || t.GetQuantity() != 0 || t.GetSelector() != ""
	if newTerms || req.GetLock().GetKind() != pb.LockKind_LOCK_KIND_UNSPECIFIED {
		return &pb.Call{Request: &pb.Call_StrictAcquire{StrictAcquire: req}}
	}
	return &pb.Call{Request: &pb.Call_Acquire{Acquire: req}}
}

// AcquireOf returns the acquire of a call of either kind, or nil.
func AcquireOf(call *pb.Call) *pb.AcquireRequest {
	return cmp.Or(call.GetAcquire(), call.GetStrictAcquire())
}

// UnknownCall is how a node refuses a call of a newer client.
const UnknownCall = "the call has no request that this recorder knows"

// StrictRefusal returns the refusal of a call as the client should report it.
func StrictRefusal(ctx context.Context, conn *grpc.ClientConn, call *pb.Call, r *pb.Refusal) *pb.Refusal {
	if call.GetStrictAcquire() == nil || r.GetMessage() != UnknownCall {
		return r
	}
	return refusal.From(tooOld("this form of Acquire", membersOfFormat1(ctx, conn)))
}

// membersOfFormat1 names the members that have no twins, or else the address that has turned out to have none. It
// may be a gateway's, and not every caller may read the status.
func membersOfFormat1(ctx context.Context, conn *grpc.ClientConn) string {
	cluster, _ := pb.NewClusterServiceClient(conn).Status(ctx, &pb.StatusRequest{})
	var old []string
	for _, node := range cluster.GetNodes() {
		if node.MaxFormat == 0 && node.Role != pb.Role_ROLE_OUTSIDER {
			old = append(old, node.Id)
		}
	}
	return cmp.Or(strings.Join(old, ", "), "the server at "+strings.TrimPrefix(conn.Target(), targetScheme))
}

func usageOf(request any) format.Usage {
	if message, ok := request.(format.Message); ok {
		return format.Of(message)
	}
	return format.Usage{}
}

func tooOld(what, upgrade string) error {
	return refusal.Err(refusal.New(pb.Code_CODE_UPGRADE_PENDING,
		"%s is newer than the recorder; upgrade %s", what, upgrade))
}
