"""A hosted chat model as a participant, through an OpenAI-style API. It needs httpx."""

import os

import httpx


class Chat:
    """Send the session so far with each question, and press the key that comes back."""

    def __init__(self, url: str = "", model: str = ""):
        if not url or not model:
            raise ValueError("Set url, which ends in /chat/completions, and model.")
        self.url, self.model = url, model

    def read_instructions(self, text, keys):
        self.keys, self.unsent = keys, ""
        self.messages = [{"role": "system", "content": f"{text}Reply with the letter alone."}]

    def read_step(self, text, view):
        self.step, self.missed = text, False

    def act(self, observation):
        self.unclear = False
        if not observation["asked"]:
            return [0.5, 0.5]
        # From the environment, because a run stores every setting.
        headers = {"Authorization": f"Bearer {os.environ['CHAT_API_KEY'].strip()}"}
        messages = [*self.messages, {"role": "user", "content": self.unsent + self.step}]
        body = {"model": self.model, "messages": messages, "temperature": 0}
        reply = httpx.post(self.url, json=body, headers=headers, timeout=120).raise_for_status()
        key = (reply.json()["choices"][0]["message"]["content"] or "").strip(" \n[].*").upper()
        self.unclear = key not in self.keys
        return [0.5, 0.5] if self.unclear else [float(key == each) for each in self.keys]

    def miss(self):
        self.missed = True

    def learn(self, observation, action, after):
        self.unsent += self.step
        if observation["asked"]:  # in a fit this is the person's action, not the model's
            answer = "(no answer)" if self.missed else self.keys[action]
            self.messages.append({"role": "user", "content": self.unsent})
            self.messages.append({"role": "assistant", "content": answer})
            self.unsent = ""

    def columns(self):
        return {"unclear": self.unclear}
