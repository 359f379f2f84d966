package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

// The variables that the command of "locks run" gets. No flag's variable starts with VARROA_LOCK_,
// so they never override what the user has set.
const (
	tokenVariable    = "VARROA_LOCK_TOKEN"
	nameVariable     = "VARROA_LOCK_NAME"
	namesVariable    = "VARROA_LOCK_NAMES"
	membersVariable  = "VARROA_LOCK_MEMBERS"
	tenantVariable   = "VARROA_LOCK_TENANT"
	runVariable      = "VARROA_LOCK_RUN"
	holdsVariable    = "VARROA_LOCK_HOLDS"
	contactsVariable = "VARROA_LOCK_CONTACTS"

	outerEndpoints = "VARROA_LOCK_OUTER_ENDPOINTS"
	outerInsecure  = "VARROA_LOCK_OUTER_INSECURE"
	outerTenant    = "VARROA_LOCK_OUTER_TENANT"
	outerCell      = "VARROA_LOCK_OUTER_CELL"
	outerInstance  = "VARROA_LOCK_OUTER_INSTANCE"
	outerNoDetails = "VARROA_LOCK_OUTER_NO_HOLDER_DETAILS"
)

const outsideAdvice = "If this is not part of the enclosing \"locks run\", as in a daemon that it started, use --outside."

// passedHold is an element of VARROA_LOCK_HOLDS.
type passedHold struct {
	Tenant string `json:"tenant"`
	Owner  string `json:"owner"`
	Name   string `json:"name"`
	Run    string `json:"run"`
	Token  uint64 `json:"token"`
	holdTraits
}

// holdTraits is how a hold was asked for.
type holdTraits struct {
	// Mode is empty if the hold excludes all others.
	Mode holdMode `json:"mode,omitempty"`
	// Pool is the bare name of the pool that it came from, if any.
	Pool string `json:"pool,omitempty"`
}

// holdMode is the way in which a hold admits other holders.
type holdMode string

const (
	modeShared  holdMode = "shared"
	modeCounted holdMode = "counted"
)

func formatHolds(holds []client.Hold, traits map[uint64]holdTraits) string {
	text, err := json.Marshal(view.Each(holds, func(h client.Hold) passedHold {
		return passedHold{h.Tenant, h.Owner, h.Name, h.Run, h.Token, traits[h.Token]}
	}))
	must(err)
	return string(text)
}

// parseHolds also returns the traits of each token.
func parseHolds(text string) (holds []client.Hold, traits map[uint64]holdTraits, err error) {
	traits = map[uint64]holdTraits{}
	if strings.TrimSpace(text) == "" {
		return nil, traits, nil
	}
	var passed []passedHold
	if json.Unmarshal([]byte(text), &passed) != nil || passed == nil {
		return nil, traits, errors.New("it is not a JSON list of holds")
	}
	for i, h := range passed {
		if h.Tenant == "" || h.Owner == "" || h.Name == "" || h.Run == "" || h.Token == 0 {
			return nil, traits, fmt.Errorf("hold %d lacks its tenant, owner, name, run or token", i+1)
		}
		holds = append(holds, client.Hold{Tenant: h.Tenant, Owner: h.Owner, Name: h.Name, Run: h.Run, Token: h.Token})
		traits[h.Token] = h.holdTraits
	}
	return holds, traits, nil
}

// enclosingHolds returns the holds of the "locks run" that this process runs inside.
func (a *app) enclosingHolds() ([]client.Hold, error) {
	holds, _, err := parseHolds(a.getenv(holdsVariable))
	if err != nil {
		return nil, usagef("%s is malformed: %w\n%s", holdsVariable, err, outsideAdvice)
	}
	return holds, nil
}

// locksOfToken returns, as OWNER/NAME, the locks among the holds that have the token.
func locksOfToken(holds []client.Hold, token uint64) (names []string) {
	for _, hold := range holds {
		if hold.Token == token {
			names = append(names, fullName(hold.Owner, hold.Name))
		}
	}
	return names
}

// enclosingPool returns the bare name of the pool that the enclosing hold with a token came from, or "".
func (a *app) enclosingPool(token uint64) string {
	_, traits, _ := parseHolds(a.getenv(holdsVariable)) // whoever needs the holds reports a malformed list
	return traits[token].Pool
}

// means reports whether a name in a renew or a release is that of an enclosing hold's lock, or of its pool.
func (a *app) means(name string, hold client.Hold) bool {
	pool := a.enclosingPool(hold.Token)
	return slices.Contains(ops.PossibleNames(name), hold.Name) || pool != "" && pool == strings.TrimSpace(name)
}

// ownerOfToken returns the owner of the enclosing hold that has this name and token, or "".
func (a *app) ownerOfToken(name string, token number) string {
	holds, _ := a.enclosingHolds() // only a help with a default, so a malformed list is none
	for _, hold := range holds {
		if hold.Token == uint64(token) && a.means(name, hold) {
			return hold.Owner
		}
	}
	return ""
}

// commandEnv returns env with this lock's variables in place of an outer lock's.
func (a *app) commandEnv(env []string, lock *client.Lock, asked holdTraits, self contact) []string {
	_, traits, _ := parseHolds(a.getenv(holdsVariable)) // if it is malformed, the lock is outside those holds
	if !lock.Reentered() {
		traits[lock.Token()] = asked
	}
	own := ownHold(lock)
	contacts, err := json.Marshal(append(a.contacts(), self))
	must(err)
	names := view.Each(lock.Holds(), func(h client.Hold) string { return h.Name })
	for _, set := range append([][2]string{
		{tokenVariable, strconv.FormatUint(lock.Token(), 10)},
		{nameVariable, own.Name},
		{namesVariable, strings.Join(names, ",")},
		{membersVariable, formatMembers(lock)},
		{tenantVariable, own.Owner},
		{runVariable, lock.Run()},
		{holdsVariable, formatHolds(lock.Scope(), traits)},
		{contactsVariable, string(contacts)},
		{outerEndpoints, a.endpoints},
		{outerInsecure, strconv.FormatBool(a.insecure)},
		{outerTenant, a.tenant},
		{outerCell, a.cell},
		{outerInstance, a.instance},
		{outerNoDetails, strconv.FormatBool(a.noHolderDetails)},
	}, a.credentials.passed()...) {
		prefix := set[0] + "="
		env = append(slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, prefix) }), prefix+set[1])
	}
	return env
}

// holderCommand annotates the commands that act as a holder, and so as the enclosing one.
const holderCommand = "varroa-holder"

func asHolder(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{holderCommand: "true"}
	return cmd
}

// inherit takes from the enclosing "locks run" what neither a flag nor its variable has set. Plain
// text and credentials were meant for those endpoints only, and the cell for that tenant only.
func (a *app) inherit(cmd *cobra.Command) {
	given := cmd.Flags().Changed
	if !given("no-holder-details") {
		a.noHolderDetails = a.getenv(outerNoDetails) == "true"
	}
	if !given("endpoints") {
		a.endpoints = a.getenv(outerEndpoints)
	}
	if a.endpoints == a.getenv(outerEndpoints) {
		if !given("insecure") {
			a.insecure = a.getenv(outerInsecure) == "true"
		}
		a.credentials.inherit(given, a.getenv)
	}
	if cmd.Annotations[holderCommand] == "" {
		return
	}
	if !given("tenant") {
		a.tenant = a.getenv(outerTenant)
	}
	if a.tenant != a.getenv(outerTenant) {
		return
	}
	if !given("cell") {
		a.cell = a.getenv(outerCell)
	}
	if !given("instance") && a.cell == a.getenv(outerCell) {
		a.instance = a.getenv(outerInstance)
	}
}
