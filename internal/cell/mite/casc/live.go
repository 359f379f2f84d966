package casc

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
)

// errHidden means that Jenkins does not show its roles to the mite, or that it has another strategy.
var errHidden = errors.New("the mite may not read the roles in Jenkins")

// liveRoles reads the roles that Jenkins has now, through role-strategy's API.
type liveRoles struct {
	cfg    Config
	client *http.Client
}

func newLiveRoles(cfg Config) liveRoles {
	return liveRoles{cfg, &http.Client{
		Timeout:       30 * time.Second,
		Transport:     &http.Transport{IdleConnTimeout: 4 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// digest returns a hash of every role's name, pattern, permissions and subjects.
func (l liveRoles) digest(ctx context.Context) (string, error) {
	hash := sha256.New()
	for _, section := range []string{"globalRoles", "projectRoles", "slaveRoles"} {
		var subjects map[string][]json.RawMessage
		if err := l.get(ctx, "getAllRoles", url.Values{"type": {section}}, &subjects); err != nil {
			return "", err
		}
		for _, name := range slices.Sorted(maps.Keys(subjects)) {
			var role struct {
				// Jenkins's JSON library sends a pattern such as [1] as a list.
				Pattern       json.RawMessage
				PermissionIDs map[string]bool
			}
			if err := l.get(ctx, "getRole", url.Values{"type": {section}, "roleName": {name}}, &role); err != nil {
				return "", err
			}
			// They come from hash sets, whose order changes when Jenkins restarts.
			slices.SortFunc(subjects[name], slices.Compare)
			permissions := slices.Sorted(maps.Keys(role.PermissionIDs))
			_, _ = fmt.Fprintf(hash, "%s %q %q %q %q\n", section, name, role.Pattern, permissions, subjects[name])
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func (l liveRoles) get(ctx context.Context, method string, query url.Values, answer any) error {
	const mostBytes = 32 << 20
	address := strings.TrimRight(l.cfg.JenkinsURL, "/") + "/role-strategy/strategy/" + method + "?" + query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	token, err := plaintext.ReadFile(l.cfg.JenkinsTokenFile, 4096)
	if err != nil {
		return err
	}
	request.SetBasicAuth(l.cfg.MiteUser, strings.TrimSpace(token))
	response, err := l.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusOK:
		return json.NewDecoder(http.MaxBytesReader(nil, response.Body, mostBytes)).Decode(answer)
	case http.StatusForbidden, http.StatusNotFound:
		return errHidden
	}
	return &jenkinsapi.StatusError{Status: response.StatusCode}
}
