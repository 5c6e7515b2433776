package mock

import (
	"fmt"
	"io"
	"maps"
)

// call is one answer on its way out.
type call struct {
	w io.Writer
	Request
	Reply
	serial int
}

func (c call) id(prefix string) string { return fmt.Sprintf("%s_%d", prefix, c.serial) }

func (c call) input() int { return InputTokens + c.MoreInput }

// event sends a named server-sent event, whose data repeats the name.
func (c call) event(name string, data object) {
	data["type"] = name
	fmt.Fprintf(c.w, "event: %s\ndata: %s\n\n", name, encode(data))
}

// tool returns the tool to call, if any, and its arguments as JSON.
func (c call) tool() (name, arguments string) {
	switch {
	case c.Command == "":
		return c.Tool, encode(c.Arguments)
	case c.Shell == "exec_command":
		return c.Shell, encode(object{"cmd": c.Command})
	}
	return c.Shell, encode(object{"command": c.Command, "description": "a step"})
}

func messages(c call) {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": c.Text}, "end_turn"
	if name, arguments := c.tool(); name != "" {
		block = object{"type": "tool_use", "id": c.id("toolu"), "name": name, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": arguments}, "tool_use"
	}
	c.event("message_start", object{"message": object{
		"id": c.id("msg"), "type": "message", "role": "assistant", "model": c.Model, "content": []object{},
		"usage": object{"input_tokens": c.input(), "cache_read_input_tokens": CachedTokens, "output_tokens": 1},
	}})
	c.event("content_block_start", object{"index": 0, "content_block": block})
	c.event("content_block_delta", object{"index": 0, "delta": delta})
	c.event("content_block_stop", object{"index": 0})
	c.event("message_delta", object{"delta": object{"stop_reason": stop}, "usage": object{"output_tokens": OutputTokens}})
	c.event("message_stop", object{})
}

func chat(c call) {
	delta, stop := object{"role": "assistant", "content": c.Text}, "stop"
	if name, arguments := c.tool(); name != "" {
		function := object{"name": name, "arguments": arguments}
		delta = object{"role": "assistant", "tool_calls": []object{{"index": 0, "id": c.id("call"), "type": "function", "function": function}}}
		stop = "tool_calls"
	}
	for _, chunk := range []object{
		{"choices": []object{{"index": 0, "delta": delta}}},
		{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": stop}}, "usage": object{
			"prompt_tokens": c.input() + CachedTokens, "completion_tokens": OutputTokens, "total_tokens": c.input() + CachedTokens + OutputTokens,
			"prompt_tokens_details": object{"cached_tokens": CachedTokens},
		}},
	} {
		maps.Copy(chunk, object{"id": c.id("chat"), "object": "chat.completion.chunk", "created": 1, "model": c.Model})
		fmt.Fprintf(c.w, "data: %s\n\n", encode(chunk))
	}
	fmt.Fprint(c.w, "data: [DONE]\n\n")
}

func responses(c call) {
	item := object{"type": "message", "id": c.id("msg"), "role": "assistant", "content": []object{{"type": "output_text", "text": c.Text}}}
	if name, arguments := c.tool(); name != "" {
		item = object{"type": "function_call", "id": c.id("fc"), "call_id": c.id("call"), "name": name, "arguments": arguments}
	}
	c.event("response.created", object{"response": object{"id": c.id("resp")}})
	c.event("response.output_item.done", object{"output_index": 0, "item": item})
	c.event("response.completed", object{"response": object{"id": c.id("resp"), "usage": object{
		"input_tokens": c.input() + CachedTokens, "output_tokens": OutputTokens, "total_tokens": c.input() + CachedTokens + OutputTokens,
		"input_tokens_details": object{"cached_tokens": CachedTokens},
	}}})
}
