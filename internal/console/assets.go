package console

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
)

var (
	//go:embed templates static
	assets embed.FS
	//go:embed static/console.css
	styles string
	//go:embed static/console.js
	script string
)

// securityPolicy allows nothing but our own files. The hash is for the sign-in
// page, which has its styles inline since every file needs the token.
var securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'sha256-" + digest(styles) + "'; " +
	"img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// assetVersion is in the URL of each static file, so that it may be cached.
var assetVersion = digest(styles + script)[:10]

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
	http.ServeFileFS(w, r, assets, "static/"+r.PathValue("file"))
}

// templates has each page by name, with the parts that all pages share.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(templateFuncs).ParseFS(assets, "templates/shared/*.html"))
	files, _ := fs.Glob(assets, "templates/*.html") // the pattern is valid
	pages := map[string]*template.Template{}
	for _, file := range files {
		name := path.Base(file)
		pages[strings.TrimSuffix(name, ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(assets, file)).Lookup(name)
	}
	return pages
})
