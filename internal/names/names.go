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
	Temp             // .<stem>.atomicfile-tmp-<pid>-<digits>, or the lock file of a Staged
	Retired          // .<stem>.atomicfile-old-<digits>
	Lock             // .<stem>.atomicfile-lock or .<stem>.atomicfile-gate
	Staged           // .<short stem>.atomicfile-new-<digits>
	Next             // .B.atomicfile-next
	Parked           // .B.atomicfile-parked
	Kept             // B.kept-<digits>
	New              // .B.new_<ms>_<base36>.tmp, of the two-rename writer
	Backup           // .B.bak_<ms>_<base36>.tmp, likewise
	OtherTemp        // .B.<pid>.<uuid>.tmp, or by a pattern
	OtherBackup      // by a pattern
)

// Disposable reports whether k is of our making, and holds nothing that was saved.
func (k Kind) Disposable() bool {
	return k == Temp || k == Retired || k == Lock || k == Staged || k == Next
}

// A Name is a parsed base name.
type Name struct {
	Base  string
	Kind  Kind
	Owner string // the target that it belongs to, or if it is ours the stem
	Time  int64  // the <ms> of a New or a Backup
}

const (
	// MaxName is the length, in bytes, that any filesystem is taken to allow a name.
	MaxName = 255

	// FirstKeptTree is the least number that a directory is kept under. One with
	// fewer digits, such as photos.kept-2024, is somebody's own.
	FirstKeptTree = 1e12

	maxStem      = 96
	maxShortStem = 60 // so that a staged name is its own stem, and can be read from its lock file's
)

// Stem shortens a base name so that the names made from it stay legal. The
// hash ignores case, so that all spellings share a lock where case is ignored.
func Stem(base string) string { return shorten(base, maxStem) }

// Owners returns what the Owner of a leftover of ours for base can be.
func Owners(base string) []string { return []string{base, Stem(base), shorten(base, maxShortStem)} }

func shorten(base string, limit int) string {
	if len(base) <= limit {
		return base
	}
	cut := limit - len("~0123456789abcdef")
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

// NewStaged returns a fresh name of the kind [Staged].
func NewStaged(base string) string { return own(shorten(base, maxShortStem), "new-"+digits()) }

// NextOf returns the name that a staged tree has while it is being swapped in by
// two renames. Like that of [ParkedOf] it has base in full, and may be too long.
func NextOf(base string) string { return "." + base + ".atomicfile-next" }

// ParkedOf returns the name that the old tree has meanwhile.
func ParkedOf(base string) string { return "." + base + ".atomicfile-parked" }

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
	if len(base)+len(suffix) > MaxName {
		base = Stem(base)
	}
	return base + suffix
}

var (
	ownName   = regexp.MustCompile(`(?s)^\.(.+)\.atomicfile-(?:(tmp)-\d+-\d+|(old|new)-\d+|(lock|gate|next|parked))$`)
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
	if m := match(hidden && strings.Contains(base, ".atomicfile-"), ownName, base); m != nil {
		if name, ok := parseOwn(base, m[1], ownKinds[m[2]+m[3]+m[4]]); ok {
			return name
		}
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

var ownKinds = map[string]Kind{"tmp": Temp, "old": Retired, "lock": Lock, "gate": Lock, "new": Staged, "next": Next, "parked": Parked}

func parseOwn(base, owner string, kind Kind) (name Name, ok bool) {
	// A staged name is used only once, so its lock file is as good as a temp.
	if staged := (Parser{}).Parse(owner); kind == Lock && staged.Kind == Staged {
		return Name{Base: base, Kind: Temp, Owner: staged.Owner}, true
	}
	return Name{Base: base, Kind: kind, Owner: owner}, len(owner) <= maxStem || kind == Next || kind == Parked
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
