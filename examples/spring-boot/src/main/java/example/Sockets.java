package example;

import java.io.IOException;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.context.annotation.Configuration;
import org.springframework.web.socket.CloseStatus;
import org.springframework.web.socket.TextMessage;
import org.springframework.web.socket.WebSocketSession;
import org.springframework.web.socket.config.annotation.EnableWebSocket;
import org.springframework.web.socket.config.annotation.WebSocketConfigurer;
import org.springframework.web.socket.config.annotation.WebSocketHandlerRegistry;
import org.springframework.web.socket.handler.TextWebSocketHandler;

/** WebSocket sessions, which are told to reconnect before the app stops. */
@Configuration
@EnableWebSocket
class Sockets extends TextWebSocketHandler implements WebSocketConfigurer {
    private final Set<WebSocketSession> open = ConcurrentHashMap.newKeySet();

    @Override
    public void registerWebSocketHandlers(WebSocketHandlerRegistry registry) {
        registry.addHandler(this, "/socket");
    }

    @Override
    public void afterConnectionEstablished(WebSocketSession session) throws IOException {
        open.add(session);
        session.sendMessage(new TextMessage("hello"));
    }

    @Override
    public void afterConnectionClosed(WebSocketSession session, CloseStatus status) {
        open.remove(session);
    }

    void closeAll() throws IOException {
        for (WebSocketSession session : open) {
            session.close(CloseStatus.SERVICE_RESTARTED);
        }
    }
}
