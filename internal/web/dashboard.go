package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

//go:embed static
var static embed.FS

// mediaTypes does not depend on the machine's table: with nosniff a wrong type is a blank page.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// mountDashboard serves the files, which hold no data and so need no sign-in. The page to show is
// in the URL's fragment.
func mountDashboard(mux *http.ServeMux) {
	serve := func(w http.ResponseWriter, req *http.Request, name string) {
		content, err := static.ReadFile("static/" + name)
		if err != nil {
			http.NotFound(w, req)
			return
		}
		w.Header().Set("Content-Type", mediaTypes[path.Ext(name)])
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeContent(w, req, name, time.Time{}, bytes.NewReader(content))
	}
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, req *http.Request) { serve(w, req, "index.html") })
	mux.HandleFunc("GET /static/{file...}", func(w http.ResponseWriter, req *http.Request) { serve(w, req, req.PathValue("file")) })
}
