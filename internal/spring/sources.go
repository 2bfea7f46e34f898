package spring

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// source returns a property's value, or "", and where that stands.
type source func(property string) (value, origin string)

const jsonProperty = "spring.application.json"

// sources lists the places that Spring reads, in rising precedence.
func sources(environment, command []string, warn func(string)) []source {
	getenv := func(name string) string {
		for _, entry := range environment {
			if key, value, _ := strings.Cut(entry, "="); key == name {
				return value
			}
		}
		return ""
	}
	options := func(name string) source { return fromOptions(splitWords(getenv(name)), "-D", name) }
	jvmOptions, arguments, isJava := splitCommand(command)

	all := []source{fromEnvironment(getenv)}
	if !isJava { // only start scripts read this one
		all = append(all, options("JAVA_OPTS"))
	}
	all = append(all, options("JAVA_TOOL_OPTIONS"), options("JDK_JAVA_OPTIONS"),
		fromOptions(jvmOptions, "-D", "the command line"), options("_JAVA_OPTIONS"),
		fromOptions(arguments, "--", "the command line"))
	for _, source := range slices.Backward(all) {
		if text, origin := source(jsonProperty); text != "" {
			return slices.Insert(all, len(all)-1, fromJSON(text, origin, warn))
		}
	}
	return all
}

func fromEnvironment(getenv func(string) string) source {
	return func(property string) (string, string) {
		upper := strings.ToUpper(strings.ReplaceAll(property, ".", "_"))
		for _, name := range [...]string{strings.ReplaceAll(upper, "-", ""), strings.ReplaceAll(upper, "-", "_"), property} {
			if value := getenv(name); value != "" {
				return value, name
			}
		}
		return "", ""
	}
}

func fromOptions(options []string, prefix, origin string) source {
	return func(property string) (string, string) {
		for _, option := range slices.Backward(options) {
			assignment, found := strings.CutPrefix(option, prefix)
			if name, value, _ := strings.Cut(assignment, "="); found && relaxed(name) == relaxed(property) {
				return value, origin
			}
		}
		return "", ""
	}
}

func fromJSON(text, origin string, warn func(string)) source {
	var document map[string]any
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		warn("the JSON in " + origin + " is not a valid object, and is left out of the budget")
	}
	return func(property string) (string, string) { return descend(document, relaxed(property)), origin }
}

// descend finds a property whose dots are any mix of nesting and dotted keys.
func descend(document map[string]any, path string) string {
	for key, value := range document {
		rest, matches := strings.CutPrefix(path+".", relaxed(key)+".")
		if !matches {
			continue
		}
		inner, nested := value.(map[string]any)
		if number, isNumber := value.(float64); isNumber {
			value = strconv.FormatFloat(number, 'f', -1, 64)
		}
		if rest == "" && !nested && value != nil {
			return fmt.Sprint(value)
		}
		if found := descend(inner, strings.TrimSuffix(rest, ".")); found != "" {
			return found
		}
	}
	return ""
}

// relaxed makes kebab-case, camelCase and snake_case alike.
func relaxed(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "-", ""), "_", ""))
}

// splitCommand parts the JVM's options from the app's arguments. For a script
// or `sh -c`, any word may end up as either.
func splitCommand(command []string) (jvmOptions, arguments []string, isJava bool) {
	if len(command) == 0 || filepath.Base(command[0]) != "java" {
		var words []string
		for _, arg := range command {
			if strings.HasPrefix(arg, "-") {
				words = append(words, arg)
			} else {
				words = append(words, splitWords(arg)...)
			}
		}
		return words, words, false
	}
	for i := 1; i < len(command); i++ {
		switch arg := command[i]; arg {
		case "-cp", "-classpath", "--class-path", "-p", "--module-path", "--upgrade-module-path", "--add-modules",
			"--add-opens", "--add-exports", "--add-reads", "--patch-module", "--limit-modules", "--enable-native-access":
			i++
		default:
			if !strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "@") { // the jar or the main class
				return command[1:i], command[i+1:], true
			}
		}
	}
	return command[1:], nil, true
}

// splitWords splits at white space outside quotes, as the JVM and a shell do.
func splitWords(text string) (words []string) {
	var (
		word  strings.Builder
		quote rune
	)
	for _, c := range text + " " {
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 || !unicode.IsSpace(c) && c != ';':
			word.WriteRune(c)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	return words
}
