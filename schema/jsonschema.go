package schema

import (
	"slices"

	"harness/schema/event"
)

// JSONSchema is the part of draft 7, which editors' TOML plug-ins know best,
// that the key table needs.
type JSONSchema struct {
	Dialect       string                 `json:"$schema,omitempty"`
	Title         string                 `json:"title,omitempty"`
	Description   string                 `json:"description,omitempty"`
	Type          any                    `json:"type,omitempty"` // a name, or a list of names
	Enum          []string               `json:"enum,omitempty"`
	Default       any                    `json:"default,omitempty"`
	Pattern       string                 `json:"pattern,omitempty"`
	MinLength     int                    `json:"minLength,omitempty"`
	Minimum       *int                   `json:"minimum,omitempty"`
	Above         *int                   `json:"exclusiveMinimum,omitempty"`
	Items         *JSONSchema            `json:"items,omitempty"`
	MinItems      int                    `json:"minItems,omitempty"`
	Required      []string               `json:"required,omitempty"`
	AnyOf         []*JSONSchema          `json:"anyOf,omitempty"`
	Properties    map[string]*JSONSchema `json:"properties,omitempty"`
	ByPattern     map[string]*JSONSchema `json:"patternProperties,omitempty"`
	PropertyNames *JSONSchema            `json:"propertyNames,omitempty"`
	Others        any                    `json:"additionalProperties,omitempty"` // false, or a *JSONSchema
}

// JSONSchemaFor describes a file of the given origins. It checks names and
// types; the rules between keys are the validator's alone.
func JSONSchemaFor(origins ...Origin) *JSONSchema {
	root := &JSONSchema{
		Dialect: "http://json-schema.org/draft-07/schema#", Title: "Harness configuration",
		Type: "object", Properties: map[string]*JSONSchema{}, Others: false,
	}
	for _, o := range slices.Backward(origins) { // backwards, so that the first origin wins
		for _, s := range o.Sections() {
			table := tableSchema(s, o)
			if s.Named() && o != Manifest {
				table = &JSONSchema{Type: "object", Others: table}
				if s != SectionPrice {
					table.PropertyNames = &JSONSchema{Pattern: namePattern}
				}
			}
			root.Properties[string(s)] = table
		}
	}
	return root
}

func tableSchema(s Section, o Origin) *JSONSchema {
	table := &JSONSchema{Type: "object", Properties: map[string]*JSONSchema{}, Others: false}
	for _, k := range Keys(s) {
		if !k.Allowed(o) {
			continue
		}
		value := k.valueSchema(o)
		value.Description, value.Default = k.Help, k.Default
		if k.DefaultNote != "" {
			value.Description += " Default: " + k.DefaultNote + "."
		}
		table.Properties[k.Name] = value
		if k.Required {
			table.Required = append(table.Required, k.Name)
		}
	}
	if table.Properties["source"] != nil { // a package brings the required keys
		table.AnyOf, table.Required = []*JSONSchema{{Required: table.Required}, {Required: []string{"source"}}}, nil
	}
	return table
}

func (k *Key) valueSchema(o Origin) *JSONSchema {
	least := choose(k.is(mayBeEmpty), 0, 1)
	number := &JSONSchema{Minimum: new(0)}
	if k.is(positive) {
		number = &JSONSchema{Above: new(0)}
	}
	switch k.Type {
	case TypeBool:
		return &JSONSchema{Type: "boolean"}
	case TypeInt:
		number.Type = "integer"
	case TypeNumber:
		number.Type = "number"
	case TypeDuration:
		number.Type, number.Pattern = []string{"string", "number"}, `^\s*\+?(0|([0-9.]+(ns|us|µs|ms|s|m|h|d))+)\s*$`
	case TypeSize:
		number.Type, number.Pattern = []string{"string", "integer"}, `^[0-9.,]+\s*([kKmMgGtTpP][iI]?)?[bB]?\s*$`
	case TypeList:
		return &JSONSchema{Type: "array", MinItems: least, Items: &JSONSchema{Type: "string", Enum: k.Enum}}
	case TypeMap:
		return &JSONSchema{Type: "object", Others: &JSONSchema{Type: "string"}}
	case TypeFilter:
		return filterSchema()
	case TypeHealth:
		probe := tableSchema(SectionHealth, o)
		probe.AnyOf = []*JSONSchema{{Required: []string{"argv"}}, {Required: []string{"url"}}}
		return probe
	default:
		return &JSONSchema{Type: "string", Enum: k.Enum, MinLength: least}
	}
	return number
}

func filterSchema() *JSONSchema {
	list := func(field string) *JSONSchema {
		item := &JSONSchema{Type: []string{"string", "number", "boolean"}}
		if sourceOf(field) == sourceRun {
			item = &JSONSchema{Type: "string", AnyOf: []*JSONSchema{{Enum: fieldValues(field)}, {Pattern: `\*`}}}
		}
		return &JSONSchema{Type: "array", MinItems: 1, Items: item}
	}
	filter := &JSONSchema{Type: "object", Others: false, ByPattern: map[string]*JSONSchema{`^meta\..`: list("")}}
	filter.Properties = map[string]*JSONSchema{
		"meta": {Type: "object", Others: list("")},
	}
	for _, field := range event.Fields {
		filter.Properties[field] = list(field)
	}
	return filter
}
