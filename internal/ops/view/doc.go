// Package view turns the recorder's messages into the JSON that people and their tools see. Its
// functions are pure, and its field names are kept for ever.
package view
