// added by mempalace install
// Passes OpenCode's events to the palace's hook, and what the hook says to the model. Only a rule may stop a call.
import { spawn } from "node:child_process";

const COMMAND = ["mempalace", "hook", "--client", "opencode"];
const TIMEOUTS = {};
const GUARDED = [];
const SERVER = "mempalace";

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

// What both versions of OpenCode share: the sessions of one folder, and what the hook is told of them.
// `describe` resolves to a session's `parent`, and to whether anybody watches it. `show`, if any, gives them a message.
function sessionsIn(directory, describe, show) {
  // What each session's system prompt gains: the briefing, or for a subagent the standing rules.
  const briefings = new Map();
  const parents = new Map();
  const watched = new Set();
  const root = (session) => (parents.has(session) ? root(parents.get(session)) : session);
  const isOwn = (session) => briefings.has(session) && !parents.has(session);

  const send = async (name, session, fields) => {
    const about = { session_id: root(session), cwd: directory, unwatched: !watched.has(root(session)), shows_nothing: !show };
    const reply = await hook(name, { ...about, ...(parents.has(session) && { agent_id: session }), ...fields });
    if (reply.systemMessage && !about.unwatched) Promise.resolve(reply.systemMessage).then(show).catch(() => {});
    return reply.hookSpecificOutput ?? {};
  };
  const brief = (session, fields) => send(parents.has(session) ? "subagent.start" : "session.start", session, fields);

  return {
    async start(session) {
      if (briefings.has(session)) return;
      const { parent, isWatched } = await describe(session).catch(() => ({}));
      if (parent) parents.set(session, parent);
      if (isWatched) watched.add(session);
      briefings.set(session, brief(session));
    },
    briefing: async (session) => (await briefings.get(session))?.additionalContext,
    recall: async (session, prompt) => isOwn(session) && (await send("chat.message", session, { prompt })).additionalContext,
    async before(session, tool, input) {
      if (!GUARDED.includes(tool)) return;
      const reply = await send("tool.execute.before", session, { tool_name: tool, tool_input: input });
      if (reply.permissionDecision === "deny") throw new Error(reply.permissionDecisionReason);
    },
    async after(session, tool, input, output, failed) {
      if (tool.endsWith("mempalace_add_rule")) await send("tool.execute.after", session, { tool_name: tool });
      if (!["bash", "shell", "read"].includes(tool) || typeof output !== "string") return;
      const fields = { tool_name: tool, tool_input: input, tool_response: tool === "read" ? "" : output, failed };
      return (await send("tool.execute.after", session, fields)).additionalContext;
    },
    idle: (session) => isOwn(session) && send("session.idle", session),
    compacted(session) {
      if (!isOwn(session)) return;
      // The new briefing is about this session, so what it has done so far is captured first.
      const captured = send("session.compacted", session);
      briefings.set(session, captured.then(() => brief(session, { source: "compact" })));
    },
    end: () => Promise.all([...briefings.keys()].filter(isOwn).map((session) => send("session.end", session))),
  };
}

// OpenCode 1 calls this.
export const MemPalace = async ({ client, directory }) => {
  const describe = async (id) => {
    const { data } = await client.session.get({ path: { id } });
    // `opencode run` and editors show no toast.
    const isScripted = data?.permission?.some?.((rule) => rule.permission === "question" && rule.action === "deny");
    return { parent: data?.parentID, isWatched: !isScripted && (process.env.OPENCODE_CLIENT ?? "cli") === "cli" };
  };
  const toast = (message) => client.tui.showToast({ body: { message, variant: "info", duration: 4000 + 60 * message.length } });
  const sessions = sessionsIn(directory, describe, toast);

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      await sessions.start(sessionID);
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const text = typed.length && (await sessions.recall(sessionID, typed.map((part) => part.text).join("\n")));
      if (!text) return;
      parts.push({ id: `${typed.at(-1).id}m`, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const text = await sessions.briefing(sessionID);
      // A session would otherwise be named after the one before it. Some models take only one system message.
      if (text && !system[0]?.startsWith("You are a title generator")) {
        system.push([system.pop(), text].filter(Boolean).join("\n\n"));
      }
    },
    "tool.execute.before": ({ tool, sessionID }, { args }) => sessions.before(sessionID, tool, args),
    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      const text = await sessions.after(sessionID, tool, args, result?.output, Boolean(result?.metadata?.exit));
      if (text) result.output += `\n\n${text}`;
    },
    event: async ({ event }) => {
      if (event.type === "session.idle") await sessions.idle(event.properties?.sessionID);
      if (event.type === "session.compacted") sessions.compacted(event.properties?.sessionID);
    },
    dispose: sessions.end,
  };
};

// OpenCode 2 calls this. Its plugins run in a server, which has no way to show a message.
async function setup({ session, tool, event, mcp, location }) {
  // OpenCode 1 calls it too, with none of these.
  if (!session?.hook) return;
  const sessions = sessionsIn(location.directory, async (sessionID) => ({ parent: (await session.get({ sessionID })).parentID }));
  // What was recalled for each prompt. It joins the requests only, so the stored prompt stays as it was typed.
  const recalled = new Map();
  let waited;

  await session.hook("prompt", async ({ sessionID, messageID, prompt }) => {
    await Promise.all([sessions.start(sessionID), (waited ??= toolsAreUp(mcp, tool).catch(() => {}))]);
    const text = await sessions.recall(sessionID, prompt.text);
    if (text) recalled.set(messageID, text);
  });
  await session.hook("context", async ({ sessionID, system, messages }) => {
    // After a restart, a session goes on with no prompt.
    await sessions.start(sessionID);
    const text = await sessions.briefing(sessionID);
    if (text) system.push({ type: "text", text });
    for (const { id, content } of messages) if (recalled.has(id)) content.push({ type: "text", text: recalled.get(id) });
  });
  await tool.hook("execute.before", (call) => sessions.before(call.sessionID, call.tool, call.input));
  await tool.hook("execute.after", async (call) => {
    if (!call.result) return;
    const { output, content = [], metadata } = call.result;
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
    const failed = Boolean(metadata?.exit || metadata?.signal || metadata?.timeout);
    const text = await sessions.after(call.sessionID, call.tool, call.input, output?.output ?? parts[0]?.text, failed);
    if (text) call.result = { ...call.result, content: [...parts, { type: "text", text }] };
  });
  // By default a server's tools are only reached from scripts, and the model is shown some of them.
  await mcp.transform((servers) => servers.get(SERVER) && servers.update(SERVER, (ours) => void (ours.codemode ??= false)));

  const stop = new AbortController();
  (async () => {
    for await (const { type, data } of event.subscribe({ signal: stop.signal })) {
      if (/^session\.execution\.(succeeded|failed|interrupted)$/.test(type)) sessions.idle(data.sessionID);
      if (type === "session.compaction.ended") sessions.compacted(data.sessionID);
    }
  })().catch(() => {});
  return async () => (stop.abort(), void (await sessions.end()));
}

// OpenCode 2 does not wait for a server, so a first request would go out without our tools.
async function toolsAreUp(mcp, tool) {
  for (const until = Date.now() + 20000; Date.now() < until; await new Promise((resolve) => setTimeout(resolve, 100))) {
    const status = (await mcp.list()).data.find(({ name }) => name === SERVER)?.status.status;
    if (status === "connected" ? (await tool.list()).some(({ id }) => id.includes(SERVER)) : status !== "pending") return;
  }
}

export default { id: "mempalace", server: MemPalace, setup };
