package dev

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
	"github.com/varroa-fleet/recorder/internal/pace"
)

const (
	// programVariable tells the cells' jobs where this program is.
	programVariable = "VARROAD"

	callTimeout   = 15 * time.Second
	callPause     = 250 * time.Millisecond
	longestAnswer = 4 << 20
)

// callCommand lets the sample jobs use their mite on a machine that has no curl.
func callCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "call PATH [FIELD=TEXT | FIELD:=JSON]...",
		Short: "Call the mite from a job of an exec cell",
		Long: `Call the mite's API at /v1/PATH from a job of an exec cell, and print the answer.
With fields it is a POST, and without them a GET. While the mite says "not yet",
or cannot reach the recorder, the call is repeated.`,
		Example: `  "$VARROAD" dev call summary text="released $version"
  "$VARROAD" dev call lock requestId=deploy tenant=platform name=deploy-prod leaseMs:=3600000
  "$VARROAD" dev call "runs/$id/cancel" reason=superseded
  "$VARROAD" dev call 'last-successful?tenant=platform&job=release'`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			body, err := requestBody(args[1:])
			if err != nil {
				return err
			}
			return callMite(cmd.Context(), args[0], body, cmd.OutOrStdout())
		},
	}
}

// requestBody returns nil for no fields.
func requestBody(fields []string) ([]byte, error) {
	if len(fields) == 0 {
		return nil, nil
	}
	body := map[string]json.RawMessage{}
	for _, field := range fields {
		name, value, ok := strings.Cut(field, "=")
		name, isJSON := strings.CutSuffix(name, ":")
		switch {
		case !ok || name == "" || isJSON && !json.Valid([]byte(value)):
			return nil, fmt.Errorf("%q is neither FIELD=TEXT nor FIELD:=JSON", field)
		case isJSON:
			body[name] = json.RawMessage(value)
		default:
			body[name], _ = json.Marshal(value) // Every string has a JSON form.
		}
	}
	return json.Marshal(body)
}

func callMite(ctx context.Context, path string, body []byte, out io.Writer) error {
	base, tokenFile, run := os.Getenv("VARROA_MITE_URL"), os.Getenv("VARROA_MITE_TOKEN_FILE"), os.Getenv("VARROA_RUN_ID")
	if base == "" || tokenFile == "" || run == "" {
		return errors.New("this is for the jobs of an exec cell, which have VARROA_MITE_URL, VARROA_MITE_TOKEN_FILE and VARROA_RUN_ID")
	}
	token, err := plaintext.ReadFile(tokenFile, 4096)
	if err != nil {
		return err
	}
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	mite := &http.Client{Timeout: callTimeout, Transport: &http.Transport{}} // with no proxy
	for range pace.Retry(ctx, pace.Fixed(callPause)) {
		request, err := http.NewRequestWithContext(ctx, method, base+"/v1/"+path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Varroa-Run", run)
		// An exec job does not outlive its mite, so there is no point in waiting for one that is gone.
		response, err := mite.Do(request)
		if err != nil {
			return err
		}
		answer, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer))
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		switch response.StatusCode {
		case http.StatusOK:
			_, err := out.Write(answer)
			return err
		case http.StatusAccepted, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		default:
			refused := struct{ Error string }{response.Status}
			_ = json.Unmarshal(answer, &refused) // Failing that, the status says it.
			return errors.New(printable(refused.Error))
		}
	}
	return ctx.Err()
}
