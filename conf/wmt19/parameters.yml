translation:
  model: {name: "hf:facebook/wmt19-en-ru", prompt: ""}
