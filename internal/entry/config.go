package entry

import (
	"io/fs"
	"log/slog"
	"os"
	"regexp"
	"time"

	"github.com/atomicfile/atomicfile/internal/disk"
)

// A Config is what the caller's options say. It never changes once they have
// been applied.
type Config struct {
	FS        disk.FS
	Transient func(error) bool // which errors are worth another attempt
	Budget    time.Duration    // for the attempts at one step
	Confirm   time.Duration    // how long a file must stay missing to be believed so
	Logger    *slog.Logger

	IfAbsent, IfChanged, ExactPerm, NoFollow bool
	NoDirSync, NoSync                        bool
	Rooted, NilRoot                          bool

	Parents    bool
	ParentPerm fs.FileMode
	Indent     string

	BeforeCommit []func(name string, staged *os.File) error

	Backups, Temps []*regexp.Regexp
	Validate       func(target string, data []byte) error
	NilValidator   bool
}
