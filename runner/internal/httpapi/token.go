package httpapi

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Scope is a permission of a token.
type Scope string

// The scopes.
const (
	Read   Scope = "read"   // evaluate rules and read state
	Write  Scope = "write"  // change audiences, lists and processes
	Ingest Scope = "ingest" // send events
	// Contacts allows reading the values of contact columns. audience.check_column_scope enforces it.
	Contacts Scope = "contacts"
)

// TokenOwner is the name and the scopes of a token.
type TokenOwner struct {
	Name   string  `json:"name"`
	Scopes []Scope `json:"scopes" enum:"read,write,ingest,contacts"`

	hash [sha256.Size]byte
}

type tokenOwnerKey struct{}

// getTokenName returns the name of the token of the request that ctx belongs to.
func getTokenName(ctx context.Context) string { return ctx.Value(tokenOwnerKey{}).(*TokenOwner).Name }

// ErrNoSuchToken says that a token is unknown, revoked or expired.
var ErrNoSuchToken = errors.New("the token is unknown, revoked or expired")

// FindTokenOwner looks a token up. Only its hash is sent, so the token cannot appear in Postgres's log.
func FindTokenOwner(ctx context.Context, pg *pgxpool.Pool, token string) (*TokenOwner, error) {
	owner := &TokenOwner{hash: sha256.Sum256([]byte(token))}
	err := pg.QueryRow(ctx, "select name, scopes from audience.valid_token where hash = $1", owner.hash[:]).
		Scan(&owner.Name, &owner.Scopes)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, ErrNoSuchToken
	}
	return owner, err
}

// authorize checks that r has a valid token with scope. It reads only the Authorization header, which a browser never adds
// by itself, so cross-site request forgery is impossible.
func (s *Server) authorize(r *http.Request, scope Scope) (*TokenOwner, error) {
	const hint = "Send the header `Authorization: Bearer TOKEN`. `muster token create` creates a token."
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, NewProblem(http.StatusUnauthorized, "the request has no token", hint)
	}
	owner, err := FindTokenOwner(r.Context(), s.Store.PG, strings.TrimSpace(token))
	if errors.Is(err, ErrNoSuchToken) {
		return nil, NewProblem(http.StatusUnauthorized, err.Error(), hint)
	} else if err != nil {
		return nil, err
	}
	if !slices.Contains(owner.Scopes, scope) {
		return nil, NewProblem(http.StatusForbidden, fmt.Sprintf("the token %q lacks the scope %s", owner.Name, scope),
			fmt.Sprintf("`muster token create NAME --scope %s` creates one that has it.", scope))
	}
	return owner, nil
}
