// added by mempalace install
// Passes OpenCode's events to the palace's hook, and what the hook says to the model. Only a rule may stop a call.
import { spawn } from "node:child_process";

const COMMAND = ["mempalace", "hook", "--client", "opencode"];
const TIMEOUTS = {};
const GUARDED = [];

// Resolves to the hook's reply, which is empty if anything goes wrong or takes too long.
function hook(name, event) {
  let timer;
  return new Promise((resolve) => {
    const child = spawn(COMMAND[0], COMMAND.slice(1), { stdio: ["pipe", "pipe", "ignore"], windowsHide: true });
    const blocks = [];
    timer = setTimeout(() => (resolve("{}"), child.kill("SIGKILL")), TIMEOUTS[name]);
    child.stdout.on("data", (block) => blocks.push(block));
    child.on("close", () => resolve(Buffer.concat(blocks).toString()));
    child.on("error", () => resolve("{}"));
    child.stdin.on("error", () => {});
    child.stdin.end(JSON.stringify({ hook_event_name: name, ...event }));
  })
    .then((reply) => JSON.parse(reply) ?? {})
    .catch(() => ({}))
    .finally(() => clearTimeout(timer));
}

export const MemPalace = async ({ client, directory }) => {
  // What each session's system prompt gains: the briefing, or for a subagent the standing rules.
  const briefings = new Map();
  const parents = new Map();
  // `opencode run` and editors show no toast.
  const unwatched = new Set();
  const root = (session) => (parents.has(session) ? root(parents.get(session)) : session);

  const send = async (name, session, fields) => {
    const about = { session_id: root(session), cwd: directory, unwatched: unwatched.has(root(session)) };
    const reply = await hook(name, { ...about, ...(parents.has(session) && { agent_id: session }), ...fields });
    if (reply.systemMessage && !about.unwatched) {
      const body = { message: reply.systemMessage, variant: "info", duration: 4000 + 60 * reply.systemMessage.length };
      Promise.resolve().then(() => client.tui.showToast({ body })).catch(() => {});
    }
    return reply.hookSpecificOutput ?? {};
  };
  const brief = (session, fields) => send(parents.has(session) ? "subagent.start" : "session.start", session, fields);

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (!briefings.has(sessionID)) {
        const { data } = await client.session.get({ path: { id: sessionID } }).catch(() => ({}));
        if (data?.parentID) parents.set(sessionID, data.parentID);
        const isScripted = data?.permission?.some?.((rule) => rule.permission === "question" && rule.action === "deny");
        if (isScripted || (process.env.OPENCODE_CLIENT ?? "cli") !== "cli") unwatched.add(sessionID);
        briefings.set(sessionID, brief(sessionID));
      }
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      if (parents.has(sessionID) || !typed.length) return;
      const prompt = typed.map((part) => part.text).join("\n");
      const text = (await send("chat.message", sessionID, { prompt })).additionalContext;
      if (!text) return;
      parts.push({ id: `${typed.at(-1).id}m`, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },

    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const text = (await briefings.get(sessionID))?.additionalContext;
      // A session would otherwise be named after the one before it. Some models take only one system message.
      if (text && !system[0]?.startsWith("You are a title generator")) {
        system.push([system.pop(), text].filter(Boolean).join("\n\n"));
      }
    },

    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (!GUARDED.includes(tool)) return;
      const reply = await send("tool.execute.before", sessionID, { tool_name: tool, tool_input: args });
      if (reply.permissionDecision === "deny") throw new Error(reply.permissionDecisionReason);
    },

    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      if (tool.endsWith("mempalace_add_rule")) await send("tool.execute.after", sessionID, { tool_name: tool });
      if (!["bash", "read"].includes(tool) || typeof result?.output !== "string") return;
      const { additionalContext } = await send("tool.execute.after", sessionID, {
        tool_name: tool,
        tool_input: args,
        tool_response: tool === "bash" ? result.output : "",
        failed: Boolean(result.metadata?.exit),
      });
      if (additionalContext) result.output += `\n\n${additionalContext}`;
    },

    event: async ({ event }) => {
      const session = event.properties?.sessionID;
      if (!briefings.has(session) || parents.has(session)) return;
      if (event.type === "session.idle") await send(event.type, session);
      // The new briefing is about this session, so what it has done so far is captured first.
      if (event.type === "session.compacted") {
        const captured = send(event.type, session);
        briefings.set(session, captured.then(() => brief(session, { source: "compact" })));
      }
    },

    dispose: async () => {
      const own = [...briefings.keys()].filter((session) => !parents.has(session));
      await Promise.all(own.map((session) => send("session.end", session)));
    },
  };
};
