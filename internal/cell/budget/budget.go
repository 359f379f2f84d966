// Package budget holds the time that each hop of a pipeline's call may take. The hops nest: the
// pipeline waits for the mite, the mite for the gateway, and the gateway for the recorder.
package budget

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"
)

// The variables that set the budgets, in milliseconds.
const (
	ConnectVariable = "VARROA_CROSSTENANT_CONNECT_TIMEOUT_MS"
	ReadVariable    = "VARROA_CROSSTENANT_READ_TIMEOUT_MS"
	MiteVariable    = "VARROA_CROSSTENANT_MITE_TIMEOUT_MS"
	GatewayVariable = "VARROA_CROSSTENANT_GATEWAY_TIMEOUT_MS"
)

const (
	// Reply is when the mite's listener stops a reply.
	Reply = 10 * time.Second
	// MiteCap is the longest wait that fits in that.
	MiteCap = 9 * time.Second

	longest = time.Hour
)

// Budgets are the four timeouts.
type Budgets struct {
	// Connect and Read are the pipeline's, for reaching the mite and for its answer.
	Connect, Read time.Duration
	// Mite counts from when the mite receives a request. It is at most MiteCap.
	Mite time.Duration
	// Gateway is the gateway's wait for the recorder.
	Gateway time.Duration
}

// Defaults returns the budgets of an empty environment.
func Defaults() Budgets {
	return Budgets{Connect: time.Second, Read: 10 * time.Second, Mite: MiteCap, Gateway: 8500 * time.Millisecond}
}

// FromEnv reads the budgets, and warns of each that does not fit in the one around it.
func FromEnv(getenv func(string) string, logger *slog.Logger) (Budgets, error) {
	b := Defaults()
	connect, read := hop{ConnectVariable, &b.Connect}, hop{ReadVariable, &b.Read}
	mite, gateway := hop{MiteVariable, &b.Mite}, hop{GatewayVariable, &b.Gateway}
	if err := errors.Join(connect.set(getenv), read.set(getenv), mite.set(getenv), gateway.set(getenv)); err != nil {
		return Budgets{}, err
	}
	if b.Mite > MiteCap {
		logger.Warn("the mite waits at most 9000 ms, because its listener stops each reply after 10 s",
			"variable", MiteVariable, "ms", b.Mite.Milliseconds())
		b.Mite = MiteCap
	}
	connect.fitIn(read, logger)
	mite.fitIn(read, logger)
	gateway.fitIn(mite, logger)
	return b, nil
}

type hop struct {
	variable string
	budget   *time.Duration
}

func (h hop) set(getenv func(string) string) error {
	text := strings.TrimSpace(getenv(h.variable))
	if text == "" {
		return nil
	}
	ms, err := strconv.ParseInt(text, 10, 64)
	if err != nil || ms < 1 || ms > longest.Milliseconds() {
		return fmt.Errorf("%s is %q; give a whole number of milliseconds from 1 to %d", h.variable, text, longest.Milliseconds())
	}
	*h.budget = time.Duration(ms) * time.Millisecond
	return nil
}

func (h hop) fitIn(outer hop, logger *slog.Logger) {
	if *h.budget >= *outer.budget {
		logger.Warn("a time budget is not shorter than the one outside it; raise the outer one first",
			"inner", h.variable, "inner_ms", h.budget.Milliseconds(), "outer", outer.variable, "outer_ms", outer.budget.Milliseconds())
	}
}
