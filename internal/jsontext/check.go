package jsontext

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	space    = " \t\r\n"
	curly    = "“”„‘’"
	cutShort = "the text is cut short: it ends in the middle of a value"
)

// A Position counts lines, and characters in the line, from 1.
type Position struct{ Line, Column int }

func (p Position) String() string { return fmt.Sprintf("line %d, column %d", p.Line, p.Column) }

func at(text []byte, offset int) Position {
	before := text[:offset]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return Position{bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(line) + 1}
}

// Mismatch returns the start of the value that e, an error in decoding text
// without the white space around it, is about. If e came from a type's own
// UnmarshalJSON, its offset is not one in text, and ok is false.
func Mismatch(text []byte, e *json.UnmarshalTypeError) (_ Position, ok bool) {
	kind, _, _ := strings.Cut(e.Value, " ")
	starts := map[string]string{"string": `"`, "object": "{", "array": "[", "bool": "tf", "number": `-0123456789"`}[kind]
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	offset := len(text) - len(bytes.TrimLeft(text, space)) + int(e.Offset)
	for {
		start := len(text) - len(bytes.TrimLeft(text[dec.InputOffset():], space+",:"))
		if _, err := dec.Token(); err != nil || start > offset {
			return Position{}, false
		}
		// Versions of encoding/json differ on which end of the token they give.
		if (int(dec.InputOffset()) == offset || start == offset) && strings.IndexByte(starts, text[start]) >= 0 {
			return at(text, start), true
		}
	}
}

// An Error says where and why a text is not one JSON value.
type Error struct {
	Position
	Cause   string
	Damaged bool // it shows what a crash does: empty, NUL-filled or cut short
}

func (e *Error) Error() string { return fmt.Sprintf("%v: %s", e.Position, e.Cause) }

// Damaged reports whether err is an [*Error] for what a crash does to a file.
func Damaged(err error) bool {
	var e *Error
	return errors.As(err, &e) && e.Damaged
}

func check(text []byte) error {
	if utf8.Valid(text) && json.Valid(text) {
		return nil
	}
	if new(nesting).tooDeep(text) {
		return ErrTooDeep
	}
	// A crash leaves NULs by the block, or up to the end. A stray one is a typo.
	if i := bytes.IndexByte(text, 0); i >= 0 && len(bytes.Trim(text[i:min(i+8, len(text))], "\x00")) == 0 {
		if err := check(text[:i]); err != nil && !Damaged(err) {
			return err
		}
		return &Error{at(text, i), "the text is filled with NUL bytes, as after a crash", true}
	}
	if len(bytes.Trim(text, space)) == 0 {
		return &Error{at(text, len(text)), "the file is empty", true}
	}

	offset, syntax := firstFault(text)
	for i := 0; i <= offset && i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if offset == len(text) && !utf8.FullRune(text[i:]) {
			break // cut in the middle of a character
		}
		if r == utf8.RuneError && size == 1 {
			return &Error{at(text, i), fmt.Sprintf("the text is not UTF-8 (byte 0x%02X); save it as UTF-8", text[i]), false}
		}
		i += size
	}
	if offset == len(text) {
		return &Error{at(text, offset), cutShort, true}
	}
	offset, cause := explain(text, offset, syntax)
	return &Error{at(text, offset), cause, false}
}

// firstFault returns the offset of the first byte that is against the grammar,
// or len(text) if there is none, with encoding/json's word on it.
func firstFault(text []byte) (offset int, cause string) {
	var value json.RawMessage
	var syntax *json.SyntaxError
	if !errors.As(json.Unmarshal(text, &value), &syntax) {
		return len(text), ""
	}
	// Its versions differ by a few bytes on where that is, so ask of each byte.
	for offset = max(int(syntax.Offset)-1, 0); offset < len(text); offset++ {
		head := text[:offset+1]
		err := json.NewDecoder(bytes.NewReader(head)).Decode(&value)
		if !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, io.EOF) && !json.Valid(head) {
			break
		}
	}
	return offset, syntax.Error()
}

// explain names the habit behind the fault at offset, and where to mend it.
func explain(text []byte, offset int, syntax string) (int, string) {
	before, rest := bytes.TrimRight(text[:offset], space), text[offset:]
	r, _ := utf8.DecodeRune(rest)
	line := bytes.LastIndexByte(text[:offset], '\n') + 1
	var n nesting
	n.tooDeep(text[:offset])
	switch {
	case n.escaping:
		return offset - 1, `a backslash that starts no escape; write \\ for one`
	case n.quoted && r < ' ':
		if i := bytes.LastIndexAny(text[line:offset], curly); i >= 0 {
			return line + i, `a curly quote cannot end a string; use straight double quotes (")`
		}
		return offset, "a line break, tab or other control character in a string; is its closing quote missing?"
	case r == '#' || bytes.HasPrefix(rest, []byte("//")) || bytes.HasPrefix(rest, []byte("/*")):
		return offset, "a comment, which JSON does not allow"
	case json.Valid(before):
		return offset, "more text after the value, where the file should end"
	case (r == '}' || r == ']') && bytes.HasSuffix(before, []byte(",")):
		return len(before) - 1, fmt.Sprintf("a trailing comma, before the %c at %v", r, at(text, offset))
	case r == '\'':
		return offset, `single quotes; use double quotes (")`
	case strings.ContainsRune(curly, r):
		return offset, `curly quotes; use straight double quotes (")`
	case r == '"' && !n.quoted && offset > len(before):
		return offset, syntax + "; is a comma or colon missing before it?"
	case r == '`':
		return offset, "a backquote, as of a Markdown code fence"
	case unicode.IsLetter(r) && !n.quoted:
		return offset, "a word that is not true, false or null; text and names go in double quotes, and NaN and Infinity do not exist"
	case r >= utf8.RuneSelf:
		return offset, fmt.Sprintf("unexpected character %#U", r)
	}
	return offset, syntax
}
