// Package console is the web console: plain ES modules and CSS, embedded as they are.
//
// The files contain no data. The page requests it from package httpapi with a token that it
// keeps in localStorage, and never in a cookie.
package console

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed static
var files embed.FS

// contentSecurityPolicy lets the page use its own files and the API, and nothing else. Trusted
// types make the browser reject any assignment of a string as HTML.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Mount passes each of the console's routes to handle.
func Mount(handle func(pattern string, handler http.Handler)) {
	handle("GET /{$}", newFileHandler("static/index.html"))
	// Embedded files cannot fail to be read.
	_ = fs.WalkDir(files, "static", func(path string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			handle("GET /"+path, newFileHandler(path))
		}
		return nil
	})
}

func newFileHandler(path string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		http.ServeFileFS(w, r, files, path)
	}
}
