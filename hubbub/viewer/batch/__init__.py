"""What the viewer says about a folder as a whole: episodes, documents, surveys and scores."""
