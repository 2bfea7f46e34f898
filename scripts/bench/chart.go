package main

import (
	"fmt"
	"strings"
)

// drawChart draws one band of bars for each lag: requests lost on the left,
// seconds spent on the right.
func drawChart(byLag [][]outcome) string {
	const width, rowHeight, barWidth, lostAt, tookAt = 760, 18, 240, 130, 450
	mostLost, longest := 1.0, 1.0
	for _, outcomes := range byLag {
		for _, o := range outcomes {
			mostLost, longest = max(mostLost, float64(o.lost)), max(longest, o.took.Seconds())
		}
	}
	var body strings.Builder
	y := 26
	text := func(x int, style, content string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, style, content)
	}
	bar := func(x int, share float64, colour, label string) {
		length := int(share * barWidth)
		fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"12\" fill=\"%s\"/>\n", x, y-11, length, colour)
		text(x+length+5, "", label)
	}
	const bold = ` font-weight="bold"`
	text(16, bold+` font-size="15"`, "One instance replaced behind HAProxy, at 50 requests a second")
	y += 26
	text(lostAt, bold, "Requests lost")
	text(tookAt, bold, "Seconds to stop")
	for i, outcomes := range byLag {
		y += rowHeight + 10
		text(16, ` font-style="italic"`, fmt.Sprintf("Routing withdrawn %g s after the stop request", lags[i].Seconds()))
		for j, o := range outcomes {
			y += rowHeight
			style, colour := "", "#9aa4ae"
			if setUps[j].init == "graceinit" {
				style, colour = bold, "#1f6feb"
			}
			text(16, style, setUps[j].label)
			bar(lostAt, float64(o.lost)/mostLost, "#d1242f", fmt.Sprint(o.lost))
			bar(tookAt, o.took.Seconds()/longest, colour, fmt.Sprintf("%.1f", o.took.Seconds()))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+16, body.String())
}
