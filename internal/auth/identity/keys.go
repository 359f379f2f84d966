package identity

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
)

const (
	// fetchPause is the least time between fetches, however many tokens name unknown keys.
	fetchPause = time.Second
	// keysFresh is the age past which keys are fetched again, so that a withdrawn one is dropped.
	keysFresh = 5 * time.Minute
	// keysUsable is how long keys stay in use while the issuer is down.
	keysUsable = 24 * time.Hour
)

// issuerKeys keeps an issuer's signing keys. go-oidc's own cache would call the issuer for every bad
// token, and keep a withdrawn key until then.
type issuerKeys struct {
	issuer string
	client *http.Client
	logger *slog.Logger

	latest   atomic.Pointer[keySet]
	fetching singleflight.Group
	// These belong to the fetch in progress.
	tried    time.Time
	failed   bool
	warnings rate.Sometimes
}

type keySet struct {
	jose.JSONWebKeySet
	fetched time.Time
}

// matching returns the signing keys with an id, or all of them for a token that names none.
func (s *keySet) matching(id string) (keys []crypto.PublicKey) {
	for _, key := range s.Keys {
		if (id == "" || key.KeyID == id) && key.Use != "enc" && key.IsPublic() {
			keys = append(keys, key.Key)
		}
	}
	return keys
}

// get returns the keys that a token may be signed with. There may be none.
func (k *issuerKeys) get(ctx context.Context, id string) ([]crypto.PublicKey, error) {
	var known []crypto.PublicKey
	if set := k.latest.Load(); set != nil && time.Since(set.fetched) < keysUsable {
		if known = set.matching(id); known != nil && time.Since(set.fetched) < keysFresh {
			return known, nil
		}
	}
	var impatient <-chan time.Time
	if known != nil {
		impatient = time.After(fetchPause / 2)
	}
	select {
	case result := <-k.fetching.DoChan("", func() (any, error) { return nil, k.refresh() }):
		if result.Err == nil {
			return k.latest.Load().matching(id), nil
		}
		if known == nil {
			return nil, result.Err
		}
	case <-impatient:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return known, nil
}

func (k *issuerKeys) refresh() error {
	time.Sleep(time.Until(k.tried.Add(fetchPause)))
	k.tried = time.Now()
	set, err := k.fetch(oidc.ClientContext(context.Background(), k.client))
	if err != nil {
		k.warnings.Do(func() { k.logger.Warn("cannot get the OIDC issuer's keys", "issuer", k.issuer, "error", err) })
	} else if k.latest.Store(set); k.failed {
		k.logger.Info("the OIDC issuer answers again", "issuer", k.issuer)
	}
	k.failed = err != nil
	return err
}

func (k *issuerKeys) fetch(ctx context.Context) (*keySet, error) {
	provider, err := oidc.NewProvider(ctx, k.issuer)
	if err != nil {
		return nil, err
	}
	var discovered struct {
		Keys string `json:"jwks_uri"`
	}
	if err := provider.Claims(&discovered); err != nil {
		return nil, err
	}
	response, err := k.client.Get(discovered.Keys)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	var document struct{ Keys []json.RawMessage }
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", discovered.Keys, response.Status)
	} else if err := json.NewDecoder(response.Body).Decode(&document); err != nil {
		return nil, fmt.Errorf("read %s: %w", discovered.Keys, err)
	}
	set := &keySet{fetched: time.Now()}
	for _, text := range document.Keys {
		// A key of a type that is unknown here must not cost the others.
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(text) == nil {
			set.Keys = append(set.Keys, *key)
		}
	}
	if len(set.Keys) == 0 {
		return nil, errors.New("the issuer publishes no usable key")
	}
	return set, nil
}
