// Package names makes and recognises the names of leftovers.
//
// These names are a stored format: every later release must go on
// recognising them.
package names

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Kind is what a name says that its entry is.
type Kind int

// The kinds, in which B is the target's base name.
const (
	Ordinary    Kind = iota
	Temp             // .<stem>.atomicfile-tmp-<pid>-<digits>
	Retired          // .<stem>.atomicfile-old-<digits>
	Lock             // .<stem>.atomicfile-lock or .<stem>.atomicfile-gate
	Kept             // B.kept-<digits>
	New              // .B.new_<ms>_<base36>.tmp, of the two-rename writer
	Backup           // .B.bak_<ms>_<base36>.tmp, likewise
	OtherTemp        // .B.<pid>.<uuid>.tmp, or by a pattern
	OtherBackup      // by a pattern
)

// Ours reports whether k is a temp, a retired entry or a lock of ours.
func (k Kind) Ours() bool { return k == Temp || k == Retired || k == Lock }

// A Name is a parsed base name.
type Name struct {
	Base  string
	Kind  Kind
	Owner string // the target that it belongs to, or if it is ours the stem
	Time  int64  // the <ms> of a New or a Backup
}

const (
	maxStem = 96
	maxName = 255
)

// Stem shortens a base name so that the names made from it stay legal. The
// hash ignores case, so that all spellings share a lock where case is ignored.
func Stem(base string) string {
	if len(base) <= maxStem {
		return base
	}
	cut := 79
	for cut > 0 && !utf8.RuneStart(base[cut]) {
		cut--
	}
	sum := sha256.Sum256([]byte(strings.ToLower(base)))
	return fmt.Sprintf("%s~%x", base[:cut], sum[:8])
}

func own(base, suffix string) string { return "." + Stem(base) + ".atomicfile-" + suffix }
func digits() string                 { return strconv.FormatInt(rand.Int64(), 10) }

var tempSuffix = "tmp-" + strconv.Itoa(os.Getpid()) + "-"

// TempPrefix returns the name of a temp for base, short of its digits.
func TempPrefix(base string) string { return own(base, tempSuffix) }

// NewTemp returns a fresh name of the kind [Temp].
func NewTemp(base string) string { return TempPrefix(base) + digits() }

// NewRetired returns a fresh name of the kind [Retired].
func NewRetired(base string) string { return own(base, "old-"+digits()) }

// LockFile returns the name of the file that is locked for base.
func LockFile(base string) string { return own(base, "lock") }

// GateFile returns the name of the file at which waiters for base line up.
func GateFile(base string) string { return own(base, "gate") }

// LockDir returns the name of the two-rename writer's lock for base.
func LockDir(base string) string { return base + ".lock" }

// Marker returns a [New] name that marks base's backups from ms on as unfinished.
func Marker(base string, ms int64) string { return fmt.Sprintf(".%s.new_%013d_0.tmp", base, ms) }

// KeptAs returns a name of the kind [Kept], for a number that is not negative.
func KeptAs(base string, n int64) string {
	suffix := ".kept-" + strconv.FormatInt(n, 10)
	if len(base)+len(suffix) > maxName {
		base = Stem(base)
	}
	return base + suffix
}

var (
	ownName   = regexp.MustCompile(`(?s)^\.(.+)\.atomicfile-(?:(tmp-\d+-\d+)|(old-\d+)|lock|gate)$`)
	keptName  = regexp.MustCompile(`(?s)^(.+)\.kept-\d+$`)
	twoRename = regexp.MustCompile(`(?s)^\.(.+)\.(new|bak)_(\d{13})_[0-9a-z]+\.tmp$`)
	pidUUID   = regexp.MustCompile(`(?s)^\.(.+)\.\d+\.[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\.tmp$`)
)

// A Parser recognises names. The zero Parser knows the built-in ones, which
// come before any pattern.
type Parser struct{ patterns []pattern }

type pattern struct {
	*regexp.Regexp
	kind Kind
}

// NewParser returns a Parser that also knows other writers' names. A name that
// matches both lists is a backup, as those are never deleted.
func NewParser(backups, temps []*regexp.Regexp) (p Parser, err error) {
	for i, re := range slices.Concat(backups, temps) {
		if re == nil || re.NumSubexp() == 0 {
			return p, fmt.Errorf("%w: the pattern %v has no group for the target's name", fs.ErrInvalid, re)
		}
		whole := pattern{kind: OtherTemp}
		if i < len(backups) {
			whole.kind = OtherBackup
		}
		if whole.Regexp, err = regexp.Compile(`\A(?:` + re.String() + `)\z`); err != nil {
			return p, fmt.Errorf("%w: %w", fs.ErrInvalid, err)
		}
		p.patterns = append(p.patterns, whole)
	}
	return p, nil
}

// Parse says what base is. Most names are ordinary, so each built-in pattern
// waits behind a cheaper test.
func (p Parser) Parse(base string) Name {
	hidden := strings.HasPrefix(base, ".")
	tmp := hidden && strings.HasSuffix(base, ".tmp")
	if m := match(hidden && strings.Contains(base, ".atomicfile-"), ownName, base); m != nil && len(m[1]) <= maxStem {
		kind := Lock
		if m[2] != "" {
			kind = Temp
		} else if m[3] != "" {
			kind = Retired
		}
		return Name{Base: base, Kind: kind, Owner: m[1]}
	}
	if m := match(strings.Contains(base, ".kept-"), keptName, base); m != nil {
		return Name{Base: base, Kind: Kept, Owner: m[1]}
	}
	if m := match(tmp, twoRename, base); m != nil {
		ms, _ := strconv.ParseInt(m[3], 10, 64)
		if m[2] == "new" {
			return Name{base, New, m[1], ms}
		}
		return Name{base, Backup, m[1], ms}
	}
	for _, pat := range p.patterns {
		if m := match(true, pat.Regexp, base); m != nil {
			return Name{Base: base, Kind: pat.kind, Owner: m[1]}
		}
	}
	if m := match(tmp, pidUUID, base); m != nil {
		return Name{Base: base, Kind: OtherTemp, Owner: m[1]}
	}
	return Name{Base: base}
}

// match returns the groups of a likely match, if the first can be another
// entry's name.
func match(likely bool, re *regexp.Regexp, base string) []string {
	if !likely {
		return nil
	}
	m := re.FindStringSubmatch(base)
	if m == nil || m[1] == "" || m[1] == "." || m[1] == ".." || m[1] == base {
		return nil
	}
	return m
}
