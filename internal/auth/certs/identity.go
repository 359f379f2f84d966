package certs

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// The kinds of bearer.
const (
	Node    = pb.IdentityKind_IDENTITY_KIND_NODE
	Gateway = pb.IdentityKind_IDENTITY_KIND_GATEWAY
	Cell    = pb.IdentityKind_IDENTITY_KIND_CELL
	User    = pb.IdentityKind_IDENTITY_KIND_USER
)

const (
	// AdminGroup is the group that holds every permission with no binding.
	AdminGroup = "varroa:admins"
	// MaxGroups bounds a user's groups.
	MaxGroups = 256

	scheme = "varroa"
)

// KindName returns a kind as it is written in a certificate, such as "node".
func KindName(kind pb.IdentityKind) string {
	return strings.ToLower(strings.TrimPrefix(kind.String(), "IDENTITY_KIND_"))
}

// ParseKind is the reverse of KindName.
func ParseKind(name string) (pb.IdentityKind, error) {
	for _, kind := range []pb.IdentityKind{Node, Gateway, Cell, User} {
		if name == KindName(kind) {
			return kind, nil
		}
	}
	return 0, fmt.Errorf("%q is not a kind; the kinds are node, gateway, cell and user", name)
}

// URI returns the subject alternative name that stands for a bearer.
func URI(kind pb.IdentityKind, name string) *url.URL {
	return &url.URL{Scheme: scheme, Host: KindName(kind), Path: "/" + name, RawPath: "/" + url.PathEscape(name)}
}

// Identity returns what a certificate says its bearer is. It does not verify the certificate.
func Identity(certificate *x509.Certificate) (*pb.Identity, error) {
	uris := slices.DeleteFunc(slices.Clone(certificate.URIs), func(uri *url.URL) bool { return uri.Scheme != scheme })
	if len(uris) != 1 {
		return nil, fmt.Errorf("the certificate must have exactly one URI name of the form varroa://KIND/NAME, and has %d", len(uris))
	}
	uri := uris[0]
	kind, err := ParseKind(uri.Host)
	if err != nil || uri.User != nil || uri.RawQuery != "" || uri.ForceQuery || uri.Fragment != "" {
		return nil, fmt.Errorf("the certificate's name %.300q is not varroa://KIND/NAME, with the kind node, gateway, cell or user", uri.String())
	}
	who := &pb.Identity{Kind: kind, Name: strings.TrimPrefix(uri.Path, "/")}
	if kind == User {
		who.Groups = certificate.Subject.Organization
	}
	if err := CheckIdentity(who); err != nil {
		return nil, fmt.Errorf("in the certificate, %w", err)
	}
	return who, nil
}

// CheckIdentity checks the form of a name and its groups.
func CheckIdentity(who *pb.Identity) error {
	if len(who.Groups) > MaxGroups {
		return fmt.Errorf("%d groups are past the limit of %d", len(who.Groups), MaxGroups)
	}
	r := limits.CheckLine("name", who.Name, limits.Name)
	for i := 0; r == nil && i < len(who.Groups); i++ {
		r = limits.CheckLine("group", who.Groups[i], limits.Name)
	}
	if r != nil {
		return errors.New(r.Message)
	}
	return nil
}

// RequireKind fails unless a certificate is of one of the kinds.
func RequireKind(certificate *x509.Certificate, kinds ...pb.IdentityKind) error {
	who, err := Identity(certificate)
	if err != nil || slices.Contains(kinds, who.Kind) {
		return err
	}
	wanted := make([]string, len(kinds))
	for i, kind := range kinds {
		wanted[i] = KindName(kind)
	}
	return fmt.Errorf("the certificate is that of %s %q, not of a %s", KindName(who.Kind), who.Name, strings.Join(wanted, " or a "))
}
