package job

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

var errDeadlock = errors.New("refused as a deadlock")

// call posts a request to the build's mite until that has a final answer, as the mite's reference says a job should.
func call(ctx context.Context, path string, request map[string]any) error {
	body, bodyErr := json.Marshal(request)
	token, tokenErr := os.ReadFile(os.Getenv("VARROA_MITE_TOKEN_FILE"))
	if err := errors.Join(bodyErr, tokenErr); err != nil {
		return err
	}
	for range pace.Retry(ctx, pace.Fixed(100*time.Millisecond)) {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, os.Getenv("VARROA_MITE_URL")+"/v1/"+path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
		req.Header.Set("Varroa-Run", os.Getenv("VARROA_RUN_ID"))
		response, err := http.DefaultClient.Do(req)
		if err != nil {
			continue
		}
		var refusal struct{ Code, Error string }
		_ = json.NewDecoder(response.Body).Decode(&refusal) // the status says enough
		_ = response.Body.Close()
		switch status := response.StatusCode; {
		case status == http.StatusOK:
			return nil
		case refusal.Code == "DEADLOCK":
			return errDeadlock
		case status != http.StatusAccepted && status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable:
			return fmt.Errorf("the mite answered %d: %s", status, refusal.Error)
		}
	}
	return fmt.Errorf("wait for the mite's %s: %w", path, ctx.Err())
}
