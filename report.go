package atomicfile

import (
	"log/slog"
	"slices"
	"strings"
)

// A Report says what [Recover] did, or what [Inspect] found that it would do.
// The lists are sorted, and their paths are relative if the one given was.
type Report struct {
	Promoted []string // targets put back from a backup
	Removed  []string // leftovers deleted
	Kept     []string // files that may hold the only copy of something, left for a person
	Busy     []string // leftovers and locks whose owner may be alive
}

type section struct {
	label string
	paths *[]string
}

func (r *Report) sections() []section {
	return []section{{"promoted", &r.Promoted}, {"removed", &r.Removed}, {"kept", &r.Kept}, {"busy", &r.Busy}}
}

func (r *Report) sort() {
	for _, s := range r.sections() {
		slices.Sort(*s.paths)
		*s.paths = slices.Compact(*s.paths)
	}
}

// String returns a line for each path, such as "promoted data/state.json".
func (r Report) String() string {
	var lines []string
	for _, s := range r.sections() {
		for _, path := range *s.paths {
			lines = append(lines, s.label+" "+path)
		}
	}
	if lines == nil {
		return "nothing to recover"
	}
	return strings.Join(lines, "\n")
}

// LogValue implements [slog.LogValuer], as a group of the lists that are not
// empty.
func (r Report) LogValue() slog.Value {
	var attrs []slog.Attr
	for _, s := range r.sections() {
		if len(*s.paths) > 0 {
			attrs = append(attrs, slog.Any(s.label, *s.paths))
		}
	}
	if attrs == nil {
		return slog.StringValue(r.String())
	}
	return slog.GroupValue(attrs...)
}
