// Shows the step that the server says is due, and reports what the person did. It knows no task.
// Text enters the page only as textContent, so that it stays text.

const $ = (id) => document.getElementById(id);
const frame = () => new Promise(requestAnimationFrame);
const SIDES = { ArrowLeft: 0, ArrowRight: 1 };

class Stop extends Error {
  constructor(title, text) {
    super(text);
    this.title = title;
  }
}

let about; // how the experiment is presented
let lostFocus = false; // since the last step
let paused = false;
let stopped = false;

// The server

function send(path, body, more) {
  const headers = { "Content-Type": "application/json" };
  const request = { method: "POST", headers, body: JSON.stringify(body), ...more };
  return fetch(`api/${path}${location.search}`, request);
}

/** Ask until there is a reply. Asking twice is safe: the server counts a step once. */
async function post(path, body = {}) {
  for (let tries = 0; ; tries++) {
    try {
      const reply = await send(path, body, { signal: AbortSignal.timeout?.(15000) });
      if (reply.status !== 429 && reply.status < 500) {
        const content = await reply.json();
        $("offline").hidden = true;
        if (!reply.ok) throw new Stop("Sorry", content.message);
        return { ...content, retried: tries > 0 };
      }
    } catch (error) {
      if (error instanceof Stop) throw error;
    }
    paused = true;
    $("offline").hidden = stopped;
    await new Promise((go) => setTimeout(go, Math.min(250 * 2 ** tries, 4000)));
  }
}

/** Read a kept value or, given one, replace it. A browser may deny us storage. */
function kept(storage, name, value) {
  try {
    const key = `mnemogym ${location.pathname} ${name}`;
    if (value === undefined) return JSON.parse(window[storage].getItem(key));
    window[storage].setItem(key, JSON.stringify(value));
  } catch {
    return null;
  }
}

// The answer whose feedback has not been shown yet. A reload sends it again.
const pending = (value) => kept("sessionStorage", location.search, value);

// Time and input

/** Wait while the page is on the screen. A hidden tab gets no frames, so nothing passes unseen. */
async function stay(seconds) {
  for (let left = 1000 * seconds, last = performance.now(); left > 8; ) {
    const now = await frame();
    left -= Math.min(now - last, 250);
    last = now;
  }
}

/** Resolve with the first event that `read` gives a value for, unless it came before `since`. */
function input(since, read) {
  return new Promise((resolve) => {
    const listening = new AbortController();
    const listen = (event) => {
      const modified = event.altKey || event.ctrlKey || event.metaKey;
      if (event.timeStamp < since || event.repeat || modified || event.button > 0) return;
      const value = read(event);
      if (value === undefined) return;
      event.preventDefault();
      listening.abort();
      resolve({ value, seconds: (event.timeStamp - since) / 1000 });
    };
    for (const type of ["keydown", "pointerdown", "click"]) {
      addEventListener(type, listen, { signal: listening.signal });
    }
  });
}

// Screens

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function display(id) {
  $("notice").hidden = id !== "notice";
  $("trial").hidden = id !== "trial";
}

function showNotice(title, text, ...buttons) {
  $("title").textContent = title;
  const paragraphs = text.split(/\n\s*\n/).filter((part) => part.trim());
  $("text").replaceChildren(...paragraphs.map((part) => element("p", "", part.trim())));
  $("buttons").replaceChildren(...buttons);
  $("practice").hidden = true;
  display("notice");
  scrollTo(0, 0);
  $("title").focus({ preventScroll: true });
}

/** Show a page, and return the number of the button that they press. Keys press a lone one. */
async function notice(title, text, ...labels) {
  const buttons = labels.map((label, index) => element("button", index ? "" : "main", label));
  showNotice(title, text, ...buttons);
  const since = performance.now();
  const pressed = await input(since, ({ type, target, key, timeStamp }) => {
    if (type === "click" && buttons.includes(target)) return buttons.indexOf(target);
    // An arrow key that comes at once was meant for a question that they expected.
    const arrow = key in SIDES && timeStamp > since + 500 * about.pace;
    if (buttons.length === 1 && (arrow || key === " " || key === "Enter")) return 0;
  });
  buttons.forEach((button) => (button.disabled = true));
  return pressed.value;
}

/** Make a tile's element. Its picture is decoded now, so that it appears within one frame. */
async function tile(content, className = "") {
  if (!content) return null;
  if (!content.image) return element("div", `tile words ${className}`, content.text);
  const image = Object.assign(new Image(), { src: content.image, alt: "Picture" });
  await image.decode().catch(() => {});
  return element("div", `tile picture ${className}`, image);
}

const arrow = () => element("span", "arrow", "→");

function option(content, side) {
  if (about.ratings) return element("div", "option", content);
  const button = element("button", "option", content, element("kbd", "", "←→"[side]));
  button.dataset.side = side;
  return button;
}

/** Show a step, and return the time of the frame in which it reaches the screen. */
async function showStep({ step, steps, screen }) {
  const [stimulus, feedback, ...options] = await Promise.all([
    tile(screen.stimulus),
    tile(screen.feedback, "feedback"),
    ...(screen.options ?? []).map((content) => tile(content)),
  ]);
  await frame();
  if (stopped) await new Promise(() => {});
  $("prompt").textContent = screen.prompt;
  const stage = [stimulus, stimulus && feedback && arrow(), feedback];
  $("stage").replaceChildren(...stage.filter(Boolean));
  $("outcome").replaceChildren();
  $("options").replaceChildren(...options.map(option));
  $("rating").hidden = !(about.ratings && options.length);
  Object.assign($("slider"), { value: 50, disabled: false });
  Object.assign($("progress"), { max: steps, value: Math.max(step, 0), hidden: false });
  $("practice").hidden = step >= 0;
  $("trial").className = "";
  $("trial").dataset.step = step;
  display("trial");
  if (!$("rating").hidden) $("slider").focus();
  // What a frame's callback draws is shown as the next frame begins.
  return frame();
}

async function ask(since) {
  $("trial").classList.add("asking");
  const { value, seconds } = await input(since, about.ratings ? readRating : readChoice);
  $("trial").classList.remove("asking");
  mark(value);
  return { answer: value, response_time: seconds };
}

function readChoice(event) {
  if (event.type === "keydown") return SIDES[event.key];
  // A finger or a mouse counts as it goes down. A click without one is a keyboard's or a reader's.
  const side = event.target.closest?.(".option")?.dataset.side;
  if (side && (event.type === "pointerdown" || event.detail === 0)) return Number(side);
}

function readRating(event) {
  if (event.key === "Enter" || (event.type === "click" && event.target === $("confirm"))) {
    return $("slider").value / 100;
  }
  if (event.key in SIDES) $("slider").focus();
}

function mark(answer) {
  if (about.ratings) Object.assign($("slider"), { value: 100 * answer, disabled: true });
  else [...$("options").children].forEach((o, side) => o.classList.toggle("chosen", side === answer));
}

async function showFeedback({ answer, feedback }) {
  // Feedback that only repeats an option could be taken for an echo of their own choice.
  const named = [...document.querySelectorAll(".option .words")].some((o) => o.textContent === feedback?.text);
  const shown = await tile(feedback, named ? "feedback named" : "feedback");
  await frame();
  mark(answer);
  const card = document.querySelector(".chosen .picture");
  if (feedback?.image && card) card.replaceWith(shown); // as a card is turned over
  else if (feedback?.image) $("stage").append(arrow(), shown);
  else if (shown) $("outcome").append(shown);
  // With nothing to read, an answer needs only to be acknowledged.
  await stay(shown ? about.pace : about.pace / 4);
}

async function gap() {
  await frame();
  $("trial").classList.add("blank");
  await stay(about.pace / 8);
}

// The session

function controls() {
  const how = about.ratings
    ? "To answer, move the slider towards what you prefer, by touch, mouse or the arrow keys. " +
      "The farther you move it, the stronger your preference. Then press Confirm or Enter."
    : "To answer, press the left or right arrow key, or tap your answer.";
  return about.stoppable ? `${how} Escape stops, and keeps your answers.` : how;
}

/** Take one step, and return the state after it. */
async function takeStep(state) {
  const { step, screen } = state;
  const since = await showStep(state);
  const given = screen.options ? await ask(since) : await stay(about.pace);
  const response = { step, ...given, lost_focus: lostFocus, paused };
  lostFocus = !document.hasFocus();
  paused = false;
  if (given) pending({ state, response });
  const [reply] = await Promise.all([post("answer", response), given || gap()]);
  if (!reply.counted && !(reply.retried && reply.state.step === step + 1)) {
    pending(null);
    await notice("Open in another tab", "This session has gone on in another tab or window.", "Continue here");
    paused = true;
    return (await post("open")).state;
  }
  if (given) {
    await showFeedback(reply);
    pending(null);
    await gap();
  }
  return reply.state;
}

/** Find out who this is. Someone who comes without an ID is given one, and keeps it. */
async function open() {
  const reply = await post("open");
  if (!reply.guest) return reply;
  const guest = kept("localStorage", "guest") ?? reply.guest;
  kept("localStorage", "guest", guest);
  history.replaceState(null, "", `?id=${guest}`);
  return post("open");
}

/** Take a person through the first pages, and return the state in which they begin or go on. */
async function welcome() {
  const opened = await open();
  about = opened.about;
  const { state } = opened;
  if (state && !state.screen) return state;
  if (!state && about.consent && (await notice("Consent", about.consent, "I agree", "I do not agree"))) {
    throw new Stop("Thank you", "You have not taken part, and nothing was stored. You can close this page.");
  }
  const unshown = state && pending();
  const reply = unshown && (await post("answer", unshown.response));
  const back = state?.step > 0;
  await notice(back ? "Welcome back" : "Instructions", `${about.instructions}\n\n${controls()}`, back ? "Continue" : "Begin");
  paused = Boolean(state); // they may have seen even the first question
  if (reply?.feedback) {
    await showStep(unshown.state);
    await showFeedback(reply);
  }
  pending(null);
  return (await post(state ? "open" : "start")).state;
}

async function run() {
  let state = await welcome();
  let rested = performance.now();
  lostFocus = false;
  while (state.screen) {
    const tired = about.break_minutes && performance.now() - rested > 60000 * about.break_minutes;
    if (tired && state.screen.pausable) {
      const done = Math.round((100 * state.step) / state.steps);
      await notice("Take a short break", `You have done ${done}%. Go on when you are ready.`, "Continue");
      [paused, lostFocus, rested] = [true, false, performance.now()];
    }
    const practising = state.step < 0;
    state = await takeStep(state);
    if (practising && state.step === 0) {
      await notice("That was the practice", `${about.instructions}\n\nThe experiment starts now.`, "Start");
      [lostFocus, rested] = [false, performance.now()];
    }
  }
  stopped = true;
  kept("localStorage", "guest", null); // the next person at this browser is someone else
  Object.assign($("progress"), { max: 1, value: 1 });
  const url = state.completion_url;
  const link = Object.assign(element("a", "main", "Complete the study"), { href: url });
  const next = url ? "Please follow this link to complete the study." : "You can close this page.";
  showNotice("Thank you", `That was all, and your answers are saved. ${next}`, ...(url ? [link] : []));
}

addEventListener("blur", () => (lostFocus = true));
document.addEventListener("visibilitychange", () => (lostFocus ||= document.hidden));
addEventListener("pagehide", () => stopped || send("leave", {}, { keepalive: true }).catch(() => {}));
addEventListener("keydown", async (event) => {
  if (event.key !== "Escape" || !about?.stoppable || stopped) return;
  stopped = true;
  await post("leave", { stopped });
  showNotice("Stopped", "Your answers are saved, and the terminal says how to go on. You can close this page.");
});

run().catch((error) => {
  if (error instanceof Stop) return showNotice(error.title, error.message);
  showNotice("Something went wrong", "Your answers so far are saved. Please load the page again.");
  throw error;
});
