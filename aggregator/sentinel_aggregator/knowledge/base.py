class KnowledgeBase:
    pass
