"""The ecosystem for any language: the user's image has the tools, and the recipe's command writes JUnit reports."""


class ImageEcosystem:
    name = "image"
