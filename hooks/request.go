package hooks

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/graceinit/graceinit/internal/web"
)

// Lookup finds an environment variable.
type Lookup func(name string) (string, bool)

// ParseHeaders reads "Name: value" pairs, apart by a line break, a written \n,
// or a comma or semicolon that comes before another "Name:".
func ParseHeaders(text string) ([]web.Header, error) {
	var headers []web.Header
	for line := range strings.Lines(strings.ReplaceAll(text, `\n`, "\n")) {
		for line = strings.TrimSpace(line); line != ""; {
			name, found := headerName(line)
			if !found {
				return nil, errors.New(`a header is not of the form "Name: value"`)
			}
			_, line, _ = strings.Cut(line, ":")
			end := 0
			for ; end < len(line); end++ {
				if line[end] == ',' || line[end] == ';' {
					if _, next := headerName(line[end+1:]); next {
						break
					}
				}
			}
			headers = append(headers, web.Header{Name: name, Value: strings.TrimSpace(line[:end])})
			line = line[min(end+1, len(line)):]
		}
	}
	return headers, nil
}

func headerName(text string) (string, bool) {
	text = strings.TrimLeft(text, " \t")
	rest := strings.TrimLeftFunc(text, func(c rune) bool { return isNameCharacter(c) || c == '-' || c == '.' })
	return text[:len(text)-len(rest)], len(rest) < len(text) && strings.HasPrefix(rest, ":") && !strings.HasPrefix(rest, "://")
}

func isNameCharacter(c rune) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// Expand fills in each ${VAR}, escaped for where it lands, and checks the result.
func Expand(template web.Request, lookup Lookup) (web.Request, error) {
	request := web.Request{Method: template.Method}
	if !web.Available { // a constant, so the slim build links none of what follows
		return request, web.ErrSlim
	}
	var err error
	if request.URL, err = expand(template.URL, lookup, escapeInURL); err != nil {
		return request, err
	}
	parsed, err := url.Parse(request.URL)
	if err != nil || !web.IsURL(request.URL) || parsed.Host == "" || strings.ContainsAny(request.URL, " \t") {
		return request, errors.New("it is not a valid http:// or https:// URL")
	}

	contentType := guessContentType(template.Body)
	stated := slices.IndexFunc(template.Headers, func(h web.Header) bool { return strings.EqualFold(h.Name, "Content-Type") })
	if stated >= 0 {
		contentType = strings.ToLower(template.Headers[stated].Value)
	} else if template.Body != "" {
		request.Headers = []web.Header{{Name: "Content-Type", Value: contentType}}
	}
	for _, header := range template.Headers {
		// A secret read from a file often ends in a line break.
		header.Value, err = expand(header.Value, lookup, func(_, value string) string { return strings.TrimSpace(value) })
		if err != nil {
			return request, err
		}
		if strings.ContainsFunc(header.Value, func(c rune) bool { return c < ' ' && c != '\t' || c == 0x7f }) {
			return request, fmt.Errorf("the header %s holds a line break or another control character", header.Name)
		}
		request.Headers = append(request.Headers, header)
	}
	request.Body, err = expand(template.Body, lookup, func(_, value string) string { return escapeInBody(contentType, value) })
	return request, err
}

// Repeats of a long variable could otherwise fill the memory.
const longestExpansion = 1 << 20

func expand(template string, lookup Lookup, escape func(before, value string) string) (string, error) {
	var result strings.Builder
	for {
		text, rest, found := strings.Cut(template, "${")
		result.WriteString(text)
		if !found {
			return result.String(), nil
		}
		name, rest, closed := strings.Cut(rest, "}")
		if !closed || name == "" || strings.TrimFunc(name, isNameCharacter) != "" {
			return "", errors.New("a ${ is not followed by a variable's name and }")
		}
		value, set := lookup(name)
		if !set {
			return "", fmt.Errorf("the variable %s is not set", name)
		}
		if result.WriteString(escape(result.String(), value)); result.Len() > longestExpansion {
			return "", errors.New("with its variables it is longer than 1 MiB")
		}
		template = rest
	}
}

func escapeInURL(before, value string) string {
	value = strings.TrimRight(value, "\r\n")
	_, afterScheme, _ := strings.Cut(before, "://")
	escaped := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	if before == "" {
		return value // a base URL
	}
	if strings.ContainsAny(afterScheme, "/?#") {
		return escaped
	}
	if address, err := netip.ParseAddr(value); err == nil && address.Is6() && !strings.HasSuffix(before, "[") {
		return "[" + value + "]"
	}
	return strings.ReplaceAll(escaped, "%3A", ":") // host:port, or user:password
}

func guessContentType(body string) string {
	key, _, isForm := strings.Cut(body, "=")
	switch {
	case strings.HasPrefix(body, "{"), strings.HasPrefix(body, "["):
		return "application/json"
	case isForm && !strings.ContainsAny(key, " <"):
		return "application/x-www-form-urlencoded"
	}
	return "text/plain"
}

func escapeInBody(contentType, value string) string {
	switch {
	case strings.Contains(contentType, "json"):
		quoted, _ := json.Marshal(value)
		return string(quoted[1 : len(quoted)-1])
	case strings.Contains(contentType, "urlencoded"):
		return url.QueryEscape(value)
	case strings.Contains(contentType, "xml"):
		return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "'", "&apos;").Replace(value)
	}
	return value
}
