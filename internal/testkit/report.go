package testkit

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/atomicfile/atomicfile"
)

var keptDigits = regexp.MustCompile(`kept-\d+`)

// Brief gives a report on one line, with slashes, and without dir or the digits
// that chance chose.
func Brief(r atomicfile.Report, dir string) string {
	text := strings.NewReplacer(filepath.ToSlash(dir)+"/", "", "\n", ", ").Replace(filepath.ToSlash(r.String()))
	return keptDigits.ReplaceAllString(text, "kept-N")
}

// RecoverChecked runs Recover on a path in dir, and returns the [Brief] report.
// It checks first that Inspect foretells the report and changes nothing.
func RecoverChecked(t *testing.T, dir, path string, opts ...atomicfile.Option) string {
	t.Helper()
	before := Look(t, dir)
	foretold, err := atomicfile.Inspect(t.Context(), path, opts...)
	require.NoError(t, err)
	require.Equal(t, before, Look(t, dir), "Inspect changed something")
	report, err := atomicfile.Recover(t.Context(), path, opts...)
	require.NoError(t, err)
	assert.Equal(t, report, foretold)
	return Brief(report, dir)
}
